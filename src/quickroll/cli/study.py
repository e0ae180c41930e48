"""`quickroll study`."""

from quickroll.cli.arguments import pop_repeated, pop_settings, read
from quickroll.cli.display import Display, say
from quickroll.cli.table import print_table
from quickroll.core.errors import INCOMPLETE_STATUS, QuickrollError
from quickroll.settings.decoding import decode_value
from quickroll.settings.options import Settings
from quickroll.studies.race import StopRule
from quickroll.studies.study import read_variations, study
from quickroll.views.pages.study import STUDY_PAGE


def run(arguments: list[str]) -> int:
    varied = read_variations(pop_repeated(arguments, "vary"))
    flags, _ = read(arguments)
    seeds, rule = decode_value(int, flags.pop("seeds", 1), "--seeds"), pop_settings(StopRule, flags)
    if not varied and seeds == 1:
        raise QuickrollError("Nothing is varied. Add --vary FLAG=A,B or --seeds=N, or use `quickroll eval`.")
    with Display() as display:
        result = study(Settings.from_flags(flags), varied, seeds, rule, display)
    if result is None:
        return 0
    print_table(result.table)
    if result.race.verdict:
        say(result.race.verdict)
    say(f"Page: {result.folder / STUDY_PAGE}\n`quickroll table {result.folder} --format=latex` writes it for a paper.")
    return 0 if result.table.complete else INCOMPLETE_STATUS
