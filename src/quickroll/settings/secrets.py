"""Taking secrets out of flags and of all that is built from them. What is kept of a secret is a salted hash."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from quickroll.interfaces.errors import QuickrollError
from quickroll.settings import notation
from quickroll.settings.experiment import SECRET_HASH
from quickroll.settings.flags import Flags, as_typed

SECRETS_VARIABLE = "QUICKROLL_SECRETS"  # For a child, since its command line is there for anyone to read.
NEW_SALT = os.urandom(4).hex()  # For a folder that has none yet.
ROUNDS = 100_000  # A password can be guessed, so each guess must be slow.
SHORTEST_IN_TEXT = 4
NO_VALUE = ("", "none", "null", *notation.TRUTHS)

_KEY_OWNERS = (
    "api|access|secret|private|license|auth|client|account|service|subscription|openai|anthropic|gemini|google"
    "|openpi|wandb|hf|hub|aws|azure|server|groq|mistral|together|openrouter|deepseek|cohere|dashscope"
)
_SECRET_NAME = re.compile(
    r"(.*_)?(\w*(token|secret|password|passwd|passphrase|passcode|apikey)|pass|pwd|auth|authorization|bearer|cookie|creds|jwt"
    rf"|credentials?|({_KEY_OWNERS})_?key(s|_id)?)"
)
_SUFFIX = re.compile(r"_?\d+$|_(value|str|string|headers?)$")
_MODELS_TOKEN = re.compile(
    r"(.*_)?(pad|eos|bos|cls|sep|unk|mask|start|end|stop|special|image|video|action|state|max|min|n|num|per)_token"
)
_SECRET_IN_A_QUERY = re.compile(r"key|code|sig|(.*_)?signature")
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])[a-zA-Z\d+%=]{24,}")
_USER = re.compile(r"(?<=://)(?:[^/\s:@]*:(?!\d+[/?])\S*|[^/?\s]+)(?=@)|^[\w.-]+:[^/\s]+(?=@[\w.-]+:\d+\b)")
_ASSIGNMENT = re.compile(r"(?<![\w.-])([\w.-]+)(=['\"]?)")
# As in a header, in JSON or on a command line. In a message that would be taken for ordinary words.
_IN_A_FLAG = re.compile(r"(?<![\w.-])([\w.-]+)(=['\"]?|['\"]?: *['\"]?(?:(?:Basic|Bearer|Token) )?| +['\"]?(?!-))")
_VALUE = re.compile(r"(?![\w+.-]+://)(?:(?<=')[^']+|(?<=\")[^\"]+|[^\s&'\"#]+)")
_ISSUED = re.compile(r"\b(?:hf_[a-zA-Z\d]{30,}|sk-[\w-]{20,}|gh[pousr]_\w{30,}|AIza[\w-]{30,})|(?<=Bearer )[\w.~+/=-]+")

_seen: set[str] = set()  # Every secret that this process has hashed.


def hidden(data: Any, salt: str = NEW_SALT) -> Any:
    """Return flags or nested settings with a hash in place of each secret. A secret is told by its name or its form."""
    return _hidden(data, lambda secret: _hash(secret, salt), False)


def _hidden(data: Any, replace: Callable[[str], str], is_secret: bool) -> Any:
    if isinstance(data, Mapping):
        return {name: _hidden(value, replace, is_secret or _is_secret(str(name))) for name, value in data.items()}
    if isinstance(data, list | tuple):
        flags = ["", *(word if isinstance(word, str) and re.fullmatch(r"-[\w.-]+", word) else "" for word in data)]
        return [_hidden(value, replace, is_secret or _is_secret(flags[place])) for place, value in enumerate(data)]
    if isinstance(data, bool) or not isinstance(data, str | Path | int | float) or str(data).lower() in NO_VALUE:
        return data
    if str(data).startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            typed = notation.read_yaml(str(data))
            public = _hidden(typed, replace, is_secret)
            return data if public == typed else notation.write(public)
    text = replace(str(data)) if is_secret else _hidden_in_text(str(data), replace, _IN_A_FLAG)
    return data if text == str(data) else text


def _hidden_in_text(text: str, replace: Callable[[str], str], names: re.Pattern[str] = _ASSIGNMENT) -> str:
    text, place = _USER.sub(lambda match: replace(match[0]), text), 0
    while named := names.search(text, place):
        (name, joint), place = named.groups(), named.end()
        if (joint.startswith(" ") and not name.startswith("-")) or not (value := _VALUE.match(text, place)):
            continue
        in_a_query = text.endswith(("?", "&"), 0, named.start())
        signs_it = in_a_query and (_SECRET_IN_A_QUERY.fullmatch(_plain(name)) or _OPAQUE.fullmatch(value[0]))
        if signs_it or (_is_secret(name) and not (joint.startswith(":") and text.endswith("/", 0, named.start()))):
            start = text[:place] + replace(value[0])
            text, place = start + text[value.end() :], len(start)
    return _ISSUED.sub(lambda match: replace(match[0]), text)


def _is_secret(name: str) -> bool:
    parts = (_SUFFIX.sub("", part) for part in _plain(name).split("."))
    return any(_SECRET_NAME.fullmatch(part) and not _MODELS_TOKEN.fullmatch(part) for part in parts)


def _plain(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()


def _hash(secret: str, salt: str) -> str:
    if SECRET_HASH.fullmatch(secret):
        return secret
    last_word = re.split("[: ]", secret)[-1]  # The password of USER:PASSWORD, or the key of "Bearer KEY".
    _seen.update((secret, last_word, unquote(last_word)))
    return f"secret-{salt}-{_digest(secret, salt)}"


@cache
def _digest(secret: str, salt: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", secret.encode(errors="replace"), salt.encode(), ROUNDS).hex()[:12]


def salt_in(data: Any) -> str | None:
    """A secret can be compared with a stored one only under the same salt."""
    found = SECRET_HASH.search(json.dumps(data, default=str))
    return found[1] if found else None


def scrubbed(text: str) -> str:
    """Return a message without secrets. Code that is not ours may quote one in an error."""
    for secret in sorted(_seen, key=len, reverse=True):
        if len(secret) >= SHORTEST_IN_TEXT:
            text = text.replace(secret, "***")
    return _hidden_in_text(text, lambda secret: secret if SECRET_HASH.fullmatch(secret) else "***")


def for_a_child(flags: Flags) -> dict[str, str]:
    """The environment from which `revealed` takes the secrets again."""
    public = hidden(flags)
    secrets = {name: as_typed(value) for name, value in flags.items() if as_typed(public[name]) != as_typed(value)}
    return {SECRETS_VARIABLE: json.dumps(secrets)} if secrets else {}


def revealed(flags: Flags) -> Flags:
    """Put back the secrets that a launcher has handed on, and refuse a hash that stands where a secret must."""
    handed_on = json.loads(os.environ.get(SECRETS_VARIABLE) or "{}")
    hashed = [name for name in flags if name.startswith(("policy.", "env.")) and salt_in(flags[name])]
    if lacking := [f"--{name}" for name in hashed if name not in handed_on]:
        raise QuickrollError(
            f"quickroll stores only a hash of the secret in {' and '.join(lacking)}. "
            f"Give {'those flags' if lacking[1:] else 'that flag'} again, with the secret itself."
        )
    flags = flags | {name: handed_on[name] for name in hashed}
    hidden(flags)  # From here on, `scrubbed` knows them.
    return flags
