"""`quickroll replay`."""

from quickroll.cli.display import Display, say
from quickroll.cli.parser import COMMANDS
from quickroll.interfaces.errors import INCOMPLETE_STATUS
from quickroll.settings.flags import section
from quickroll.tools.replay import Selection, replay


def run(arguments: list[str]) -> int:
    options, flags = COMMANDS["replay"].parse(arguments)
    folder = vars(options).pop("folder")
    selection = Selection(**vars(options), env=section(flags, "env"))
    with Display() as display:
        replays = replay(folder, selection, display)
    for _, path in sorted(replays.videos.items()):
        say(str(path))
    for (name, index), problem in sorted(replays.problems.items()):
        say(f"Episode {index} of {name} did not come out as stored: {problem}")
    if replays.problems:
        return INCOMPLETE_STATUS
    say("The rewards came out as stored." if replays.videos else "There is no such episode to make a video of.")
    return 0
