#!/usr/bin/env python3
"""Print each direct dependency at the lowest version that pyproject.toml admits, as in `rich==13.7`.

The output is a constraints file. A dependency without a lower bound is an error.
"""

import re
import sys
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
lowest = {}
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    name, version = re.match(r"([\w.-]+)(?:\[.*?\])?(?:[>=]=([\w.]+))?", requirement).groups()
    if name == project["name"]:  # One extra includes another.
        continue
    if not lowest.setdefault(name, version):
        sys.exit(f"{requirement} has no lower bound in pyproject.toml. Write one first, as in {name}>=1.2.")
    print(f"{name}=={lowest[name]}")
