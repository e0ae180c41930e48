"""The words of a command line that are not flags."""

from collections.abc import Sequence
from pathlib import Path

from quickroll.core.errors import QuickrollError
from quickroll.settings.decoding import as_path, decode, decode_value
from quickroll.settings.flags import Flags, parse_arguments

SWITCHES = ("resume", "overwrite", "watch", "json", "failures", "embed_videos", "all", "booktabs", "training_seeds")


def read(arguments: Sequence[str], usage: str = "", least: int = 0, most: int | None = 0) -> tuple[Flags, list[Path]]:
    """The flags, and between `least` and `most` paths."""
    flags, words = parse_arguments(arguments, SWITCHES)
    if len(words) < least:
        raise QuickrollError(f"A folder is missing from the command. Usage: quickroll {usage}")
    if most is not None and len(words) > most:
        raise QuickrollError(
            f"Unexpected '{words[most]}'. Write a flag as --name=value, and quote a value with spaces."
        )
    return flags, [as_path(word, f"'{word[:40]}'") for word in words]


def pop_switch(flags: Flags, name: str) -> bool:
    return bool(decode_value(bool, flags.pop(name, False), f"--{name}"))


def require_no_flags(flags: Flags, command: str) -> None:
    if flags:
        raise QuickrollError(f"Unknown flag '--{next(iter(flags))}'. See `quickroll {command} --help`.")


def pop_repeated(arguments: list[str], name: str) -> list[str]:
    """Take every `--name=VALUE` and `--name VALUE` out of `arguments`."""
    values, rest = [], []
    words = iter(arguments)
    for word in words:
        flag, equals, value = word.strip().partition("=")
        if flag.lower() == f"--{name}":
            values.append(value if equals else next(words, ""))
        else:
            rest.append(word)
    arguments[:] = rest
    return values


def pop_settings[T](settings_class: type[T], flags: Flags) -> T:
    names = [name for name in flags if name in settings_class.__annotations__]
    return decode(settings_class, {name: flags.pop(name) for name in names})
