"""The page of a comparison, for which the episodes that flipped are filmed where they were not."""

from pathlib import Path

from quickroll.benchmarks.registry import fast_path_names
from quickroll.bridge.configs import is_served
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice, Progress, count
from quickroll.interfaces.records import Task
from quickroll.process.files import write_whole
from quickroll.reports.compare.comparison import Comparison
from quickroll.reports.pages.comparison import ShownEpisode, comparison_page, flips
from quickroll.reports.pages.report import has_report, write_report
from quickroll.results.store.folder import StoredRun
from quickroll.results.summary import Summary
from quickroll.tools.replay import Selection, film

MOST_FILMED = 10  # Pairs. On a CPU a video takes seconds.
VIDEO_FPS = 10


def write_comparison_page(comparison: Comparison, path: Path, progress: Progress) -> None:
    unfilmed: dict[Summary, list[ShownEpisode]] = {}
    for side in (side for flip in flips(comparison)[:MOST_FILMED] for side in flip.sides if side and not side.video):
        unfilmed.setdefault(side.summary, []).append(side)
    for summary, sides in unfilmed.items():
        _film(summary.run, sides, progress)
    write_whole(path, comparison_page(comparison))


def _film(run: StoredRun, sides: list[ShownEpisode], progress: Progress) -> None:
    """Only on a benchmark that is installed, since `compare` should import and reach nothing that a folder names."""
    flags = run.request.env_flags
    if str(flags.get("type")).strip().lower() not in fast_path_names() or is_served(flags):
        return
    wanted: dict[Task, list[int]] = {}
    for side in sorted(sides, key=lambda side: side.index):
        wanted.setdefault(side.task, []).append(side.index)
    progress.notice(Notice(f"Filming {count(len(sides), 'episode')} of {run.folder}"))
    try:
        if film(run, wanted, Selection(video_fps=VIDEO_FPS), progress).videos and has_report(run.folder):
            write_report(Summary(run))
    except QuickrollError as error:
        progress.notice(
            Notice(f"Those episodes could not be filmed, so the page has no videos of them. {error}", "fault")
        )
