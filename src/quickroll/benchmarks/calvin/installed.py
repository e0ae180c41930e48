"""The user's copy of CALVIN's simulator: which version it is, and what will draw its frames."""

from functools import cache

from quickroll.benchmarks.calvin.portable import probes
from quickroll.benchmarks.proxy import python_command, versions_in
from quickroll.interfaces.errors import ProcessLostError, QuickrollError
from quickroll.interfaces.records import SOFTWARE, Renderer
from quickroll.process.guest import ask_once

LIBRARIES = ("pybullet", "numpy", "scipy")  # SciPy does the task oracle's rotations.
PINNED, FIXED = "1431a46", "797142c"
# Every copy calls itself 0.0.1, and may have been edited, so its files say which it is.
COMMITS = {"75641f8b2f": PINNED, "7fd02930ae": FIXED}
TINY_RENDERER = Renderer(f"tiny ({SOFTWARE})")
EGL_ADVICE = (
    "Install EGL (Debian, Ubuntu: apt install libegl1 libgl1 libgl1-mesa-dri). A container needs "
    "NVIDIA_DRIVER_CAPABILITIES=all to render on its GPU. --env.renderer=tiny needs no EGL, but draws other pixels "
    "than the data set has."
)


@cache
def versions(python: str | None) -> dict[str, str]:
    """Empty if that Python has no `calvin_env`."""
    digest = ask_once(python_command(python), probes.source_digest) if python else probes.source_digest()
    if not digest:
        return {}
    return {"calvin_env": COMMITS.get(digest, f"files {digest}"), **versions_in(python, LIBRARIES)}


def egl_renderer(python: str | None, device: str, stored: str | None, card: int) -> Renderer:
    """It is tried in a process of its own, because pybullet exits if EGL fails."""
    if device == "auto" and stored and stored.startswith("egl"):
        device = "cpu" if SOFTWARE in stored else "auto"
    try:
        found = ask_once(python_command(python), probes.egl_renderer, device, card)
    except QuickrollError as error:
        reason = str(error).splitlines()[-1] if isinstance(error, ProcessLostError) else error
        raise QuickrollError(f"pybullet's EGL renderer does not start: {reason}\n{EGL_ADVICE}") from None
    if device != "auto" and found["software"] != (device == "cpu"):
        raise QuickrollError(f"pybullet finds no EGL renderer on the {device.upper()}. {EGL_ADVICE}")
    name = f"egl ({SOFTWARE if found['software'] else found['vendor']})"
    return Renderer(name, {"EGL_VISIBLE_DEVICES": found["device"]}, card)
