"""`quickroll parallel`."""

import time

from quickroll.cli.display import Display
from quickroll.cli.parser import COMMANDS
from quickroll.cli.scores import conclude
from quickroll.interfaces.errors import MAX_PARALLEL, require_range
from quickroll.settings.decoding import decode_value
from quickroll.settings.flags import with_config_file
from quickroll.settings.options import Settings
from quickroll.tools.parallel import evaluate_in_parallel


def run(arguments: list[str]) -> int:
    began = time.time()
    flags, origins = with_config_file(COMMANDS["parallel"].parse(arguments)[1])
    asked = flags.pop("num_shards", flags.pop("eval.num_shards", "auto"))
    shards = None if str(asked).lower() == "auto" else decode_value(int, asked, "--num-shards")
    require_range("--num-shards", shards, 1, MAX_PARALLEL)
    if "render_device" in flags:
        flags["eval.render_device"] = flags.pop("render_device")
    with Display() as display:
        summary = evaluate_in_parallel(Settings.from_flags(flags, origins), shards, display)
    return conclude(summary, began)
