"""Errors that are shown to the user without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

ERROR_PREFIX = "quickroll: error: "
REFUSED_STATUS = 2
INCOMPLETE_STATUS = 3


class QuickrollError(Exception):
    """Something that the user can put right. The message names the cause and the way out."""


def unknown(kind: str, name: str, known: Iterable[str], advice: str = "") -> QuickrollError:
    choices = sorted(known)
    nearest = get_close_matches(name, choices, n=1)
    if nearest:
        return QuickrollError(f"Unknown {kind} '{name}'. Did you mean '{nearest[0]}'?")
    return QuickrollError(f"Unknown {kind} '{name}'. {advice or 'Choose from: ' + ', '.join(choices) + '.'}")


def not_installed(what: str, extra: str) -> QuickrollError:
    return QuickrollError(
        f"{what} is not installed. Install quickroll with its '{extra}' extra: "
        f"pip install '.[{extra}]' in a clone of the repository."
    )


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, QuickrollError) else f"{type(error).__name__}: {error}"
