"""`quickroll merge`."""

import math

from quickroll.cli.parser import COMMANDS
from quickroll.cli.scores import conclude
from quickroll.tools.merge import merge


def run(arguments: list[str]) -> int:
    options, _ = COMMANDS["merge"].parse(arguments)
    return conclude(merge(options.folders, options.output_dir, options.resume), since=math.inf)
