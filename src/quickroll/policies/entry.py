"""`--policy.entry=module:name`: a Python policy that each process imports for itself, here or in another Python."""

import contextlib
import copy
import hashlib
import json
import os
import shlex
import sys
from collections.abc import Mapping
from functools import cached_property
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from quickroll.core.errors import CallError, EntryImportError, QuickrollError, unknown_flag
from quickroll.core.files import file_hash
from quickroll.core.limits import MAX_STEPS, require_range
from quickroll.core.notices import Notice
from quickroll.core.policy import LoadContext, Policy, PolicySource
from quickroll.guest.entry import read_entry
from quickroll.guest.inside import entries
from quickroll.guest.inside.policy import HeldPolicy
from quickroll.guest.process import Guest, ask_once, guest_command, guest_versions
from quickroll.policies.python import Caller, PythonPolicy, PythonSource, in_this_process
from quickroll.settings.decoding import decode_value

TYPES: dict[str, Any] = {kind.__name__: kind for kind in (str, int, float, bool, Path)}  # Any other is guessed.
TYPES |= {
    spelling.format(name): kind | None for name, kind in TYPES.items() for spelling in ("Optional[{}]", "{} | None")
}
MODEL_LIBRARIES = ("torch", "jax", "tensorflow", "transformers")
WEIGHTS = (
    ".safetensors",
    ".pt",
    ".pth",
    ".ckpt",
    ".bin",
    ".npz",
    ".msgpack",
    ".onnx",
)  # In a folder that a flag names.


class EntrySource(PolicySource):
    """The other `--policy.*` flags are the arguments of a class."""

    name = PythonSource.name
    unverifiable = PythonSource.unverifiable
    replicas = "on request"  # Its code may spread itself over the cards, or hold something that cannot exist twice.

    def __init__(self, flags: Mapping[str, Any], rename_map: dict[str, str]) -> None:
        self._flags, self._rename_map = dict(flags), rename_map
        self._entry = read_entry(decode_value(str, self._flags.pop("entry", ""), "--policy.entry"), "--policy.entry")
        self._steps = decode_value(int | None, self._flags.pop("n_action_steps", None), "--policy.n_action_steps")
        require_range("--policy.n_action_steps", 1 if self._steps is None else self._steps, 1, MAX_STEPS)
        python = decode_value(str | None, self._flags.pop("python", None), "--policy.python")
        self._command = None if python is None else guest_command(python, "--policy.python")
        self.device = str(self._flags.get("device", ""))

    def experiment(self) -> dict[str, Any]:
        arguments = {name: decode_value(Any, value, f"--policy.{name}") for name, value in self._flags.items()}
        if arguments != self._flags:  # Only its annotations tell whether 1.10 is a number or a text.
            with contextlib.suppress(EntryImportError):  # A cluster's nodes may have what this machine lacks.
                arguments = self._arguments
        arguments = {name: value for name, value in arguments.items() if name != "device"}
        own = {
            "type": self.name,
            "entry": f"{self._entry.module}:{self._entry.attribute}",
            "rename_map": self._rename_map,
        }
        own |= {"n_action_steps": self._steps} if self._steps else {}
        own |= {"python": guest_versions(self._command, MODEL_LIBRARIES)} if self._command else {}
        files = {name: digest for name, value in arguments.items() if (digest := _hash_of_named(value))}
        return arguments | own | ({"named_files": files} if files else {})

    def source_hash(self) -> str | None:
        code, (top, *inner) = self._entry.code, self._entry.module.split(".")
        if code is None and (spec := PathFinder.find_spec(top, [str(Path.cwd()), *sys.path])):
            root = next(iter(spec.submodule_search_locations or []), None)
            file = Path(root, *(inner or ["__init__"])).with_suffix(".py") if root else Path(spec.origin or "")
            return file_hash(file).hex()[:16] if file.is_file() else None
        return code and hashlib.sha256(code.encode()).hexdigest()[:16]

    def on_its_own_card(self) -> PolicySource:
        twin = copy.copy(self)
        twin._flags = self._flags | ({"device": "cuda"} if self.device.startswith("cuda") else {})
        vars(twin).pop("_arguments", None)
        return twin

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        """As the class gets them, but with paths as text."""
        if not self._flags:
            return {}
        if self._command:
            question = json.dumps({"entry": self._entry})
            hints = ask_once(tuple(self._command), "quickroll.guest.inside.entries:parameters", question)
        else:
            hints = entries.parameters(list(self._entry))
        for name in (name for name in self._flags if name not in hints and "**" not in hints):
            raise unknown_flag(
                "policy.",
                name,
                hints,
                "Only a subclass of quickroll.Policy, or another class, takes flags: the arguments of its __init__.",
            )
        decoded = {
            name: decode_value(TYPES.get(hints.get(name, ""), Any), value, f"--policy.{name}")
            for name, value in self._flags.items()
        }
        return {name: str(value) if isinstance(value, Path) else value for name, value in decoded.items()}

    def load(self, context: LoadContext) -> Policy:
        def here() -> Caller:
            return in_this_process(HeldPolicy(list(self._entry), self._arguments))

        if not self._command:
            return PythonPolicy(here, "in this process", self._rename_map, context, self._steps)
        if context.logs:
            context.notify(Notice(f"The policy's prints go to {context.logs / 'policy.log'}."))
        where = f"in `{shlex.join(self._command)}`"
        return PythonPolicy(lambda: self._in_a_guest(context), where, self._rename_map, context, self._steps)

    def _in_a_guest(self, context: LoadContext) -> Caller:
        """A session keeps the guest, and so what it has imported, for its next run in the same folder."""
        assert self._command
        log = context.logs and context.logs / "policy.log"
        key, guest = context.memo.get("guest", (None, None))
        if key != (self._command, log, context.timeout) or not guest.close.alive:
            context.memo["guest"] = (
                (self._command, log, context.timeout),
                (guest := Guest(self._command, log, context.timeout)),
            )
        try:
            guest.hold("quickroll.guest.inside.policy:HeldPolicy", entry=self._entry, arguments=self._arguments)
        except CallError as error:
            raise QuickrollError(f"The policy does not load: {error}") from None
        return guest.call  # type: ignore[no-any-return]


def _hash_of_named(value: Any) -> str | None:
    """Of the file that a flag names, or of the weights in the folder that it names."""
    path = Path(os.path.expanduser(str(value)))  # noqa: PTH111 (Path's own methods raise for some texts.)
    if not isinstance(value, str) or not value.strip(".") or not os.path.exists(path):  # noqa: PTH110
        return None
    files = (
        [path] if path.is_file() else sorted(one for one in path.glob("*") if one.suffix in WEIGHTS and one.is_file())
    )
    return hashlib.sha256(b"".join(map(file_hash, files))).hexdigest()[:16] if files else None
