"""Reads an entry flag, which is `MODULE:NAME` or `FILE.py:NAME`."""

import uuid
from importlib.util import decode_source
from pathlib import Path

from quickroll.core.errors import QuickrollError
from quickroll.process.portable.entries import Entry

_reading = ""


def forget_imports() -> None:
    """Have each entry that is read from now on imported anew, in any process, since importing may load weights."""
    global _reading
    _reading = uuid.uuid4().hex


def read_entry(text: str, flag: str) -> Entry:
    place, _, attribute = (part.strip() for part in text.rpartition(":"))
    if not place or not attribute:
        raise QuickrollError(f"Write {flag}=MODULE:NAME or FILE.py:NAME, not '{text[:80]}'.")
    is_file = place.endswith(".py")
    file = (Path(place).expanduser() if is_file else Path(f"{place}.py")).absolute()
    if is_file and not file.is_file():
        raise QuickrollError(f"{flag} names {file}, which does not exist.")
    try:
        code = decode_source(file.read_bytes()) if file.is_file() else None
    except (SyntaxError, UnicodeError) as error:
        raise QuickrollError(f"Cannot read {file} as Python source: {error}. Save it as UTF-8.") from None
    return Entry(flag, place, attribute, str(file), code, _reading)
