"""`--policy.entry=module:name`: a Python policy that each process imports for itself."""

import importlib
import inspect
import sys
import uuid
from collections.abc import Mapping
from functools import cache
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from quickroll.core.errors import QuickrollError, unknown_flag
from quickroll.core.limits import MAX_STEPS, require_range
from quickroll.core.policy import LoadContext, Policy, PolicySource
from quickroll.policies.python import PythonPolicy, PythonSource, described_with_place, instance_of, require_policy
from quickroll.settings.decoding import decode_value

TYPES: dict[str, Any] = {kind.__name__: kind for kind in (str, int, float, bool, Path)}  # Any other is guessed.


class EntrySource(PolicySource):
    """The other `--policy.*` flags are the arguments of a class."""

    name = PythonSource.name
    unverifiable = PythonSource.unverifiable

    def __init__(self, flags: Mapping[str, Any], rename_map: dict[str, str]) -> None:
        self._arguments, self._rename_map = dict(flags), rename_map
        entry: str = decode_value(str, self._arguments.pop("entry", ""), "--policy.entry")
        place, _, self._attribute = (part.strip() for part in entry.rpartition(":"))
        if not place or not self._attribute:
            raise QuickrollError(f"Name the policy as --policy.entry=MODULE:NAME or FILE.py:NAME, not '{entry[:80]}'.")
        self._steps = decode_value(int | None, self._arguments.pop("n_action_steps", None), "--policy.n_action_steps")
        require_range("--policy.n_action_steps", 1 if self._steps is None else self._steps, 1, MAX_STEPS)
        self.device = str(self._arguments.get("device", ""))
        is_file, file = place.endswith(".py"), Path(place).expanduser()
        if is_file and not file.is_file():
            raise QuickrollError(f"--policy.entry names {file.absolute()}, which does not exist.")
        self._module, self._file = place, (file if is_file else Path(f"{place}.py")).absolute()
        self._code = self._file.read_bytes() if self._file.is_file() else None  # It goes along to other machines.

    def experiment(self) -> dict[str, Any]:
        arguments = {name: decode_value(Any, value, f"--policy.{name}") for name, value in self._arguments.items()}
        arguments.pop("device", None)
        own = {"type": self.name, "entry": f"{self._module}:{self._attribute}", "rename_map": self._rename_map}
        return arguments | own | ({"n_action_steps": self._steps} if self._steps else {})

    def load(self, context: LoadContext) -> Policy:
        thing = require_policy(self._import())
        return PythonPolicy(instance_of(thing, self._decoded_for(thing)), self._rename_map, context, self._steps)

    def _import(self) -> Any:
        if (home := str(self._file.parent)) not in sys.path:
            sys.path.insert(0, home)
        try:
            module = importlib.import_module(self._module) if self._code is None else _run(self._file, self._code)
        except Exception as error:
            raise QuickrollError(
                f"Cannot import the policy's module {self._module}: {described_with_place(error)}\n"
                "It must be in the working folder or installed, with all that it imports, on every machine."
            ) from error
        try:
            return attrgetter(self._attribute)(module)
        except AttributeError:
            raise QuickrollError(f"{self._module} has no '{self._attribute}'. Mend --policy.entry.") from None

    def _decoded_for(self, thing: Any) -> dict[str, Any]:
        parameters = inspect.signature(thing).parameters if inspect.isclass(thing) else {}
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        decoded = {}
        for name, value in self._arguments.items():
            if name not in parameters and not takes_any:
                advice = "Only a subclass of quickroll.Policy takes flags: the arguments of its __init__."
                raise unknown_flag("policy.", name, parameters, advice)
            hint = parameters[name].annotation if name in parameters else Any
            decoded[name] = decode_value(
                TYPES.get(getattr(hint, "__name__", str(hint)), Any), value, f"--policy.{name}"
            )
        return decoded


@cache
def _run(file: Path, code: bytes) -> ModuleType:
    """Under a name of its own, since a study may have two files of one name."""
    module = ModuleType(f"{file.stem}_{uuid.uuid4().hex[:8]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(code, file, "exec"), vars(module))
    return module
