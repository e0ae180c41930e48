"""Other Pythons, with NumPy 1 and without quickroll."""

from pathlib import Path

from tests.support.processes import require

GUESTS = Path(__file__).parents[2] / ".guests"


def guest_python(name):
    python = GUESTS / name / "bin/python"
    require(python.exists(), f"{python} is missing; `scripts/setup guests` makes it")
    return str(python)
