"""Small things about the text that people read."""

import re
from collections.abc import Sequence

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # And those that reverse text.


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(words: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def encodable(text: str) -> str:
    """Python carries a byte that is not UTF-8 as a lone surrogate, which no file or database takes."""
    return text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """With what a terminal would obey spelt out."""
    return CONTROLS.sub(lambda match: ascii(match[0]).strip("'"), encodable(text))
