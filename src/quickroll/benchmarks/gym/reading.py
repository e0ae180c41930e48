"""The flags that say how an environment is read. `--env.type=gym` and LeRobot's other types share them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

from quickroll.benchmarks.gym.objects import InMemory, in_memory_or_text
from quickroll.benchmarks.gym.portable.player import Reading
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.scoring import SUCCESS_AT_END, SUCCESS_ONCE
from quickroll.process.portable.entries import Entry, read_entry
from quickroll.settings.decoding import decode
from quickroll.settings.flags import comma_list

type SuccessAt = Literal["any step", "last step"]


@dataclass(frozen=True)
class ReadingFlags:
    success_key: str = ""
    success_function: str = ""
    success_at: SuccessAt | None = None
    action_keys: str = ""
    hold_action: list[float] = field(default_factory=list)

    @classmethod
    def taken_from(cls, flags: dict[str, Any]) -> Self:
        """Decode these flags, and remove them from `flags`."""
        own = {one.name: flags.pop(one.name) for one in fields(cls) if one.name in flags}
        function = in_memory_or_text(own.pop("success_function", None), "--env.success_function")
        if isinstance(own.get("action_keys"), list):
            own["action_keys"] = ",".join(map(str, own["action_keys"]))
        if isinstance(own.get("hold_action"), int | float):
            own["hold_action"] = [own["hold_action"]]
        found = replace(decode(cls, own, "env."), success_function=function)
        if found.success_key and found.success_function:
            raise QuickrollError("Pass either --env.success_key or --env.success_function, and not both.")
        return found

    @cached_property
    def function(self) -> Entry | InMemory | None:
        """What a worker needs to call the success function, on whichever machine it runs."""
        if not self.success_function:
            return None
        is_object = isinstance(self.success_function, InMemory)
        return self.success_function if is_object else read_entry(self.success_function, "--env.success_function")  # type: ignore[return-value]

    def reading(self) -> Reading:
        function = self.function.load() if isinstance(self.function, InMemory) else self.function
        keys = comma_list(self.action_keys.strip().strip("[]"))
        return {"success_key": self.success_key.strip(), "success_function": function, "action_keys": keys}

    def changes(self) -> Mapping[str, Any]:
        """Those that are set, for the experiment. It has `success_at` from the scoring."""
        values = {one.name: getattr(self, one.name) for one in fields(ReadingFlags) if one.name != "success_at"}
        return {name: str(value) if isinstance(value, str) else value for name, value in values.items() if value}


def other_success(at: SuccessAt) -> str:
    """The column that shows the rule that does not count."""
    return SUCCESS_ONCE if at == "last step" else SUCCESS_AT_END


def success_rule(source: str, at: SuccessAt) -> str:
    return f"An episode succeeds if {source} is true at {'its last step' if at == 'last step' else 'any step'}."
