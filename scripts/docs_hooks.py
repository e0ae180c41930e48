"""For mkdocs: the page of commands ends with the text of each one's `--help`."""

from quickroll.cli.help import COMMANDS


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "commands.md":
        return markdown
    return markdown + "".join(f"\n## quickroll {name}\n\n```text\n{text}\n```\n" for name, text in COMMANDS.items())
