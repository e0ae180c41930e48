"""Write docs/api.md from the docstrings of the public names. A test fails while the two differ."""

import textwrap
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/api.md"
INTRODUCTION = """\
# API reference

These names are the whole public API, and every submodule is private. [Python](python.md) shows them in use.
`make api-page` writes this page from the docstrings, so make any change there.
"""
# Names that are not listed here follow in the order of `__all__`.
FIRST = (
    "evaluate",
    "Session",
    "load",
    "Run",
    "Episode",
    "compare",
    "table",
    "plot",
    "Policy",
    "Benchmark",
    "Simulator",
)
TITLES = {"parameters": "Arguments", "attributes": "Attributes", "returns": "Returns", "raises": "Raises"}


def page(source=ROOT / "src"):
    package = griffe.load("quickroll", search_paths=[source], allow_inspection=False)
    names = sorted(map(str, package.exports), key=lambda name: FIRST.index(name) if name in FIRST else len(FIRST))
    paragraphs = [paragraph for name in names for paragraph in describe(package[name], name, "##")]
    return INTRODUCTION + "".join(f"\n{paragraph}\n" for paragraph in paragraphs)


def describe(subject, title, level):
    yield f"{level} {title}"
    if declared := declaration(subject):
        yield f"```python\n{declared}\n```"
    sections = subject.docstring.parse(
        "google", warnings=False, returns_multiple_items=False, returns_named_value=False
    )
    for section in sections:
        yield section.value if section.kind.value == "text" else listing(section)
    if subject.is_class:
        for name, member in subject.members.items():
            if not name.startswith("_") and member.docstring:
                yield from describe(member, f"{subject.name}.{name}", f"{level}#")


def declaration(subject):
    """A function's signature, a property's type, or the arguments of a dataclass that users make."""
    if subject.is_attribute:
        return f"{subject.name}: {subject.annotation}"
    if subject.is_class and ("dataclass" not in subject.labels or subject.bases):
        return ""
    parameters = []
    for parameter in subject.parameters:
        prefix = {"variadic positional": "*", "variadic keyword": "**"}.get(parameter.kind.value, "")
        if parameter.kind.value == "keyword-only" and not any(text.startswith("*") for text in parameters):
            parameters.append("*")
        annotation = f": {parameter.annotation}" if parameter.annotation else ""
        default = f" = {parameter.default}" if parameter.default and not prefix else ""
        if parameter.name != "self":
            parameters.append(f"{prefix}{parameter.name}{annotation}{default}")
    returns = f" -> {subject.returns}" if subject.is_function and subject.returns else ""
    line = f"{subject.name}({', '.join(parameters)}){returns}"
    if len(line) > 90:
        line = "".join([f"{subject.name}(\n", *(f"    {text},\n" for text in parameters), f"){returns}"])
    return line


def listing(section):
    kind = section.kind.value
    if kind == "admonition":  # A paragraph that ends in a colon and has an indented block under it.
        return f"{section.title}:\n\n{textwrap.indent(section.value.description, '    ')}"
    if kind == "returns":
        return f"**Returns:** {' '.join(section.value[0].description.split())}"
    items = (
        f"- `{item.annotation if kind == 'raises' else item.name}`: {' '.join(item.description.split())}"
        for item in section.value
    )
    return f"**{TITLES[kind]}:**\n\n" + "\n".join(items)


if __name__ == "__main__":
    PAGE.write_text(page())
