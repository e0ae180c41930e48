"""`quickroll merge`."""

import math
from pathlib import Path

from quickroll.cli.arguments import pop_switch, read, require_no_flags
from quickroll.cli.scores import conclude
from quickroll.settings.decoding import decode_value
from quickroll.tools.merge import merge


def run(arguments: list[str]) -> int:
    flags, folders = read(arguments, "merge DIR [DIR ...]", 1, None)
    output_dir = decode_value(Path | None, flags.pop("output_dir", None), "--output_dir")
    resume = pop_switch(flags, "resume")
    require_no_flags(flags, "merge")
    return conclude(merge(folders, output_dir, resume), since=math.inf)
