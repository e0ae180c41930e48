"""`--config_path`."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from quickroll.core.errors import QuickrollError, UnknownFlagError
from quickroll.core.files import read_at_most
from quickroll.settings import notation
from quickroll.settings.decoding import decode_value
from quickroll.settings.flags import SECTIONS, Flags, flag_name, flatten

MAX_BYTES = 250_000


def with_config_file(flags: Flags) -> tuple[Flags, dict[str, Path]]:
    """The flags over those of their `config_path`, and the file of each that it gave."""
    given = dict(flags)
    path = decode_value(Path | None, given.pop("config_path", None), "--config_path")
    if path is None:
        return given, {}
    try:
        saved = _read(path)
    except ValueError as error:
        raise QuickrollError(f"Cannot read --config_path={path} as YAML or JSON: {error}.") from None
    return saved | given, dict.fromkeys(saved.keys() - given.keys(), path)


def _read(path: Path) -> Flags:
    source = read_at_most(path, MAX_BYTES)
    content = notation.read_json(source, True) if path.suffix.lower() == ".json" else notation.read_yaml(source)
    if not isinstance(content, dict):
        raise ValueError("it must hold a mapping of flags, such as 'env: {type: metaworld}'")
    named = notation.without_repeats((flag_name(str(name)), value) for name, value in content.items())
    pairs = [pair for name, value in named.items() for pair in flatten({name: value}).items()]
    if misspelt := [name for name, value in pairs if name in SECTIONS and ":" in str(value)]:
        raise ValueError(f"each colon under '{misspelt[0]}' needs a space after it")
    return notation.without_repeats(
        (flag_name(name), value.strip() if isinstance(value, str) else value) for name, value in pairs
    )


@contextlib.contextmanager
def naming_the_file(origins: Mapping[str, Path]) -> Iterator[None]:
    try:
        yield
    except UnknownFlagError as error:
        if error.flag not in origins:
            raise
        raise QuickrollError(f"In {origins[error.flag]}: {error}") from None
