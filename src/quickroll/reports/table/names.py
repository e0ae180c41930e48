"""The names and the order that the user gives to rows, columns and curves."""

import re
from collections.abc import Collection, Iterable, Sequence

from quickroll.interfaces.errors import QuickrollError, unknown
from quickroll.interfaces.notices import printable


def plain(text: str) -> str:
    """Return a name without the case, spaces and hyphens that people type it with."""
    return "".join(text.lower().replace("_", " ").replace("-", " ").split())


class Names:
    """`renames` and `latex` are `NAME=TEXT` each. Any option may call a renamed thing by either of its names."""

    def __init__(self, known: Iterable[str], renames: Sequence[str] = (), latex: Sequence[str] = ()) -> None:
        self._known = [name for name in dict.fromkeys(known) if name]
        self._renamed: dict[str, str] = {}
        self._renamed = dict(self._assignment("--rename", text) for text in renames)
        pairs = (self._assignment("--latex", text) for text in latex)
        self.latex = {name: checked_latex(source, "--latex") for name, source in pairs}

    def __call__(self, name: str) -> str:
        return self._renamed.get(name, name)

    def find(self, typed: str, what: str, among: Collection[str] | None = None) -> str:
        """Return the name that is shown."""
        among = list(map(self, self._known)) if among is None else among
        if (name := self._match(typed, among)) is None:
            raise unknown(what, typed, among)
        return name

    def _match(self, typed: str, among: Collection[str]) -> str | None:
        spellings = {old: new for old, new in self._renamed.items() if new in among} | {name: name for name in among}
        alike = {name for spelling, name in spellings.items() if plain(spelling) == plain(typed)}
        return spellings.get(typed.strip(), alike.pop() if len(alike) == 1 else None)

    def _assignment(self, flag: str, text: str) -> tuple[str, str]:
        """Either side may hold an equals sign, as "k=10" and "$k=10$" do."""
        among = list(map(self, self._known))
        cuts = [(text[: sign.start()], text[sign.end() :].strip()) for sign in re.finditer("=", text)]
        if not any(value for _, value in cuts):
            raise QuickrollError(f"{flag} takes a name and its new text, as in {flag} 'libero_10=Long', not '{text}'.")
        found = ((name, value) for typed, value in reversed(cuts) if value and (name := self._match(typed, among)))
        return next(found, None) or (self.find(cuts[0][0], f"{flag} name"), "")

    def ordered[T](self, items: Sequence[tuple[T, Sequence[str]]], typed: Sequence[str]) -> list[T]:
        """Each item comes with its names. Those that `typed` names come first, and the rest keep their order."""
        among = [name for _, names in items for name in names if name]
        first = [self.find(word, "--order name", among) for word in typed]

        def place(item: tuple[T, Sequence[str]]) -> int:
            return min((first.index(name) for name in item[1] if name in first), default=len(first))

        return [item for item, _ in sorted(items, key=place)]


def require_distinct(names: Sequence[str]) -> None:
    if twice := next((name for place, name in enumerate(names) if name in names[:place]), None):
        raise QuickrollError(f"Two rows, columns or curves would be called '{twice}'. Give each a name of its own.")


def checked_latex(source: str, where: str) -> str:
    """Refuse what would break the table around it, or silently lose the rest of its line."""
    source = " ".join(source.split())
    bare = re.sub(r"\\.", "", source)
    unpaired = re.sub(r"[^{}]", "", bare)
    while "{}" in unpaired:
        unpaired = unpaired.replace("{}", "")
    faults = {
        "a brace without its partner": unpaired,
        "a $ without its partner": bare.count("$") % 2,
        r"a bare %, & or #, or a \ at its end": re.search(r"[%&#\\]", bare),
        r"a control character, which is what double quotes make of \t or \b": printable(source) != source,
    }
    if fault := next((fault for fault, found in faults.items() if found), None):
        raise QuickrollError(
            f"The LaTeX '{source[:80]}' of {where} has {fault}. Put it in single quotes, and escape % as \\%."
        )
    return source
