"""Questions about an install of CALVIN that do not need its simulator, which takes seconds to import."""

from __future__ import annotations

import ctypes
import hashlib
import importlib.util
import os
from pathlib import Path
from typing import Any

from quickroll.interfaces.errors import QuickrollError
from quickroll.process.portable.egl import choose_egl_device, egl_devices, is_software

GL_VENDOR, GL_RENDERER = 0x1F00, 0x1F01
CONFIGS = {
    "env": "conf/env/play_table_env.yaml",
    "scene": "conf/scene/calvin_scene_D.yaml",
    "arm": "conf/robot/panda.yaml",
    "fingers": "conf/robot/panda_longer_finger.yaml",
    "static": "conf/cameras/cameras/static.yaml",
    "gripper": "conf/cameras/cameras/gripper.yaml",
    "tasks": "conf/tasks/new_playtable_tasks.yaml",
}
WHAT_AN_EPISODE_READS = (
    *CONFIGS.values(),
    *(f"calvin_env/{part}/**/*.py" for part in ("camera", "envs", "robot", "scene", "utils")),
    *(f"data/{part}/**/*" for part in ("blocks", "calvin_table_D", "franka_panda", "plane")),
)


def repository() -> Path | None:
    """The clone that `calvin_env` is imported from."""
    spec = importlib.util.find_spec("calvin_env")
    return Path(spec.origin).parents[1] if spec and spec.origin else None


def source_digest() -> str:
    """Of the simulator's code, configuration and meshes. It is empty if there is no simulator."""
    root, digest = repository(), hashlib.sha256()
    if root is None:
        return ""
    for pattern in WHAT_AN_EPISODE_READS:
        paths = sorted(path for path in root.glob(pattern) if path.is_file() and not path.name.startswith("."))
        if not paths:
            raise QuickrollError(
                f"calvin_env is imported from {root}, which lacks {pattern}. Its configuration and meshes are not part "
                "of the package, so install it from a whole clone, with `pip install -e`."
            )
        for path in paths:
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:10]


def egl_renderer(device: str, card: int) -> dict[str, Any]:
    """Load pybullet's EGL plugin as CALVIN does, and say what renders."""
    import pybullet

    chosen = os.environ.get("EGL_VISIBLE_DEVICES") or str(choose_egl_device(egl_devices(), device, card))
    os.environ["EGL_VISIBLE_DEVICES"] = chosen
    pybullet.connect(pybullet.DIRECT)
    plugin = importlib.util.find_spec("eglRenderer")
    if not plugin or pybullet.loadPlugin(plugin.origin, "_eglRendererPlugin") < 0:
        raise QuickrollError("this build of pybullet has no EGL plugin that loads.")
    find = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("eglGetProcAddress", ctypes.CDLL("libEGL.so.1")))
    ask = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_uint)(find(b"glGetString"))
    return {"software": is_software(ask(GL_RENDERER).decode()), "vendor": ask(GL_VENDOR).decode(), "device": chosen}
