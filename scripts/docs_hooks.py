"""For mkdocs: the page of commands ends with the text of each one's `--help`."""

from quickroll.cli.parser import COMMANDS


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "commands.md":
        return markdown
    sections = (f"\n## quickroll {name}\n\n```text\n{command.help()}```\n" for name, command in COMMANDS.items())
    return markdown + "".join(sections)
