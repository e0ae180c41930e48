"""`--policy.entry=module:name`: a Python policy that each process imports for itself, here or in another Python."""

import contextlib
import copy
import hashlib
import json
import os
import shlex
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import GenericAlias
from typing import Any

from quickroll.interfaces.errors import CallError, EntryImportError, QuickrollError, unknown_flag
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.runner import LoadContext, PolicyRunner, PolicySource
from quickroll.policies.python.portable.host import UserPolicyHost
from quickroll.policies.python.portable.known import ARGUMENTS
from quickroll.policies.python.runner import (
    FLAGS,
    HERE,
    SHARED_NAMES,
    Declared,
    PythonPolicy,
    PythonSource,
    split_declared,
)
from quickroll.process.files import file_hash, flag_digests, joint_digest
from quickroll.process.guest import Guest, ask_once, guest_command, guest_versions
from quickroll.process.portable import entries
from quickroll.process.portable.entries import read_entry
from quickroll.settings.decoding import decode_value

TYPES: dict[str, Any] = {kind.__name__: kind for kind in (str, int, float, bool, Path)}  # Other types are guessed.
TYPES["Path | str"] = str
TYPES |= {
    f"{name}[{kind.__name__}]": GenericAlias(list, kind)
    for name in ("list", "List", "Sequence")
    for kind in (str, int, float)
}
NONE_TYPES = {"None", "NoneType"}
MODEL_LIBRARIES = ("torch", "jax", "tensorflow", "transformers")


class EntrySource(PolicySource):
    """The other `--policy.*` flags are the arguments of a class."""

    name = PythonSource.name
    unverifiable = PythonSource.unverifiable
    replicas = "on request"  # Its code may spread itself over the cards, or hold something that cannot exist twice.

    def __init__(self, flags: Mapping[str, Any], rename_map: dict[str, str]) -> None:
        self._flags, self._rename_map = dict(flags), rename_map
        self._entry = read_entry(decode_value(str, self._flags.pop("entry", ""), "--policy.entry"), "--policy.entry")
        python = decode_value(str | None, self._flags.pop("python", None), "--policy.python")
        self._command = None if python is None else guest_command(python, "--policy.python")
        self.device = str(self._flags.get("device", ""))
        self._declared: Declared = {}
        if self._flags.keys() & FLAGS:
            parameters: dict[str, list[str]] = {}
            with contextlib.suppress(EntryImportError):  # A cluster's nodes may have what this machine lacks.
                parameters = self._ask(entries.parameters) if self._flags.keys() & SHARED_NAMES else {}
            self._declared, self._flags = split_declared(self._flags, parameters)
        self._named_files: dict[str, str] = {}  # Their digests when the run was planned.

    def experiment(self) -> dict[str, Any]:
        arguments = {name: decode_value(Any, value, f"--policy.{name}") for name, value in self._flags.items()}
        if arguments != self._flags:  # Only the class's annotations tell whether 1.10 is a number or a text.
            with contextlib.suppress(EntryImportError):  # A cluster's nodes may have what this machine lacks.
                arguments = self._arguments(self._ask)
        arguments = {name: value for name, value in arguments.items() if name != "device"}
        own = {
            "type": self.name,
            "entry": f"{self._entry.module}:{self._entry.attribute}",
            "rename_map": self._rename_map,
        }
        own |= self._declared
        own |= {"python": guest_versions(self._command, MODEL_LIBRARIES)} if self._command else {}
        self._named_files = self._named_files or flag_digests(arguments)
        self._planned = arguments
        return arguments | own | ({"named_files": self._named_files} if self._named_files else {})

    def source_hash(self) -> str | None:
        if self._entry.code is not None:
            return hashlib.sha256(self._entry.code.encode()).hexdigest()[:16]
        file = self._ask(entries.source_file)
        return file_hash(Path(file)).hex()[:16] if file and Path(file).is_file() else None

    def _ask(self, function: Callable[..., Any]) -> Any:
        """Call a function of `entries` about this entry, in the policy's own Python."""
        if not self._command:
            return function(list(self._entry))
        return ask_once(self._command, function, list(self._entry))

    def on_its_own_card(self) -> PolicySource:
        twin = copy.copy(self)
        twin._flags = self._flags | ({"device": "cuda"} if self.device.startswith("cuda") else {})
        return twin

    def _arguments(self, ask: Callable[[Callable[..., Any]], Any]) -> dict[str, Any]:
        """The flags, decoded by the annotations of the class's `__init__`. Paths stay text, to be plain data."""
        hints = ask(entries.parameters) if self._flags else {}
        for name in (name for name in self._flags if name not in (hints or ARGUMENTS) and "**" not in hints):
            raise unknown_flag(
                "policy.",
                name,
                [*hints, *FLAGS],
                "The other --policy.* flags are passed to the __init__ of the class that --policy.entry names.",
            )
        decoded = {
            name: decode_value(_type_named(hints.get(name, [])), value, f"--policy.{name}")
            for name, value in self._flags.items()
        }
        return {name: str(value) if isinstance(value, Path) else value for name, value in decoded.items()}

    def load(self, context: LoadContext) -> PolicyRunner:
        log = context.logs and context.logs / "policy.log"
        if self._command and log:
            context.notify(Notice(f"The policy's prints go to {log}."))
        where = f"in `{shlex.join(self._command)}`" if self._command else HERE
        start = partial(self._start, context, log)
        return PythonPolicy(start, where, self._rename_map, context, self._declared, is_entry=True)

    def _start(self, context: LoadContext, log: Path | None) -> UserPolicyHost:
        """Load the policy, at the start of a run or in place of a guest that has died."""
        for name, digest in self._named_files.items():  # Training may have saved over one since the run was planned.
            if joint_digest(self._planned[name]) not in (digest, ""):
                raise QuickrollError(
                    f"The file that --policy.{name} names was overwritten after this command had started, so its "
                    "episodes would be stored as those of the old one. Run the command again, on a copy if training "
                    "goes on."
                )
        entry, method = list(self._entry), context.benchmark.authors_method
        if not self._command:
            return UserPolicyHost(entry, self._arguments(self._ask), self._declared, method)
        guest = _guest_of(context.memo, self._command, log, context.timeout)
        try:
            arguments = self._arguments(lambda function: guest.run(function, entry))
            return guest.hold(UserPolicyHost, entry, _sendable(arguments), self._declared, method)
        except CallError as error:
            raise QuickrollError(f"The policy does not load: {error}") from None


def _type_named(names: list[str]) -> Any:
    """A guest's types arrive as the names of a union's members."""
    kind = TYPES.get(" | ".join(sorted(set(names) - NONE_TYPES)), Any)
    return kind | None if kind is not Any and NONE_TYPES & set(names) else kind


def _sendable(arguments: Mapping[str, Any]) -> dict[str, Any]:
    sendable = {}
    for name, value in arguments.items():
        try:
            sendable[name] = json.loads(json.dumps(value, default=os.fspath))
        except (TypeError, ValueError):
            raise QuickrollError(
                f"--policy.{name} cannot be sent to another Python. Give numbers, text and paths, or lists and "
                "mappings of them, and let the policy's __init__ build the rest."
            ) from None
    return sendable


class _KeptGuest:
    """Ends the guest when the session drops it, even if a traceback still refers to the guest."""

    def __init__(self, command: list[str], log: Path | None, timeout: float | None) -> None:
        self.guest, self.made_for = Guest(command, log, timeout), (command, log, timeout)
        weakref.finalize(self, self.guest.close)


def _guest_of(memo: dict[Any, Any], command: list[str], log: Path | None, timeout: float | None) -> Guest:
    """A session keeps the guest, with all that it has imported, for its next run in the same folder."""
    kept: _KeptGuest | None = memo.get("guest")
    if not (kept and kept.made_for == (command, log, timeout) and not kept.guest.child.is_closed):
        kept = memo["guest"] = _KeptGuest(command, log, timeout)
    return kept.guest
