"""`quickroll replay`."""

from dataclasses import replace

from quickroll.cli.arguments import read
from quickroll.cli.display import Display, say
from quickroll.core.errors import INCOMPLETE_STATUS
from quickroll.settings.decoding import decode
from quickroll.settings.flags import section
from quickroll.tools.replay import Selection, replay


def run(arguments: list[str]) -> int:
    flags, (folder,) = read(arguments, "replay DIR", 1, 1)
    flags = {name.removeprefix("eval."): value for name, value in flags.items()}
    env = section(flags, "env")
    selection = decode(Selection, {name: value for name, value in flags.items() if not name.startswith("env.")})
    with Display() as display:
        replays = replay(folder, replace(selection, env=env), display)
    for _, path in sorted(replays.videos.items()):
        say(str(path))
    for (name, index), problem in sorted(replays.problems.items()):
        say(f"Episode {index} of {name} did not come out as stored: {problem}")
    if replays.problems:
        return INCOMPLETE_STATUS
    say("The rewards came out as stored." if replays.videos else "There is no such episode to make a video of.")
    return 0
