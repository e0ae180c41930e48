"""Start-up checks that have passed on this machine. On a CPU, a large model's takes several seconds.

An entry is named after all that the check depends on, and holds what it found. Any fault costs a new check.
"""

import contextlib
import hashlib
import json
import platform
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path

from quickroll.bridge import imports
from quickroll.bridge.configs import encode
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.runner import LoadContext, PolicyRunner
from quickroll.policies.lerobot.chunked import ChunkedPolicy
from quickroll.policies.lerobot.model import Model
from quickroll.policies.lerobot.shortcuts import SHORTCUTS
from quickroll.process.files import cache_folder, write_whole
from quickroll.process.portable.installs import editable, versions

LIBRARIES = ["lerobot", "torch", "torchvision", "transformers", "diffusers", "peft", "numpy"]
OWN_CODE = ("policies/*.py", "policies/lerobot/*.py", "bridge/*.py", "interfaces/*.py")


def checked_once(
    model: Model,
    inputs: Hashable,
    context: LoadContext,
    check: Callable[[LoadContext], PolicyRunner],
    unchecked: Callable[[], ChunkedPolicy],
) -> PolicyRunner:
    """Return the result of `check`, or an `unchecked` policy with the findings of the same check in an earlier run."""
    if not _can_be_recalled(model, context):
        return check(context)
    entry = _entry(model, inputs, context)
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        found, by_name = json.loads(entry.read_bytes()), {shortcut.name: shortcut for shortcut in SHORTCUTS}
        shortcuts, actions = tuple(by_name[name] for name in found["shortcuts"]), int(found["actions_per_call"])
        known = unchecked()
        known.shortcuts, known.actions_per_call = shortcuts, actions
        return known

    notices: list[Notice] = []

    def notify(notice: Notice) -> None:
        notices.append(notice)
        context.notify(notice)

    policy = check(replace(context, notify=notify))
    if isinstance(policy, ChunkedPolicy) and not notices:  # A check with something to say must say it in each run.
        names = [shortcut.name for shortcut in policy.shortcuts]
        with contextlib.suppress(QuickrollError):
            write_whole(entry, json.dumps({"shortcuts": names, "actions_per_call": policy.actions_per_call}))
    return policy


def _can_be_recalled(model: Model, context: LoadContext) -> bool:
    """Only if hashes and versions pin all of its code. A caller's process may have patched LeRobot."""
    homes = {type(part).__module__.partition(".")[0] for part in (model.policy, *model.steps)}
    is_pinned = bool(model.content) and imports.process_is_ours and homes <= {"lerobot", "quickroll"}
    is_plain = model.device.type == "cpu" and context.batch_size <= 1 and not model.compiled
    return is_pinned and is_plain and not editable(LIBRARIES) and not imports.plugins()


def _entry(model: Model, inputs: Hashable, context: LoadContext) -> Path:
    settings = encode(model.config) | {"pretrained_path": None}
    facts = model.content, settings, inputs, context.threads, context.tf32, platform.node(), versions(LIBRARIES)
    digest = hashlib.sha256(repr(facts).encode())
    for path in sorted(path for pattern in OWN_CODE for path in Path(__file__).parents[2].glob(pattern)):
        digest.update(path.read_bytes())
    return cache_folder() / "checks" / f"{digest.hexdigest()}.json"
