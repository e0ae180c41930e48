"""Merging the stores of one or more folders."""

from collections.abc import Sequence
from pathlib import Path

from quickroll.reports.files import write_views
from quickroll.results.store.database import Store
from quickroll.results.store.folder import MERGED_STORE, open_run, store_paths
from quickroll.results.store.locks import holding
from quickroll.results.store.ownership import require_no_foreign_results
from quickroll.results.store.videos import copy_video
from quickroll.results.summary import Summary


def merge(folders: Sequence[Path], output_dir: Path | None = None) -> Summary:
    """The output folder, by default the first, ends up holding the whole run. The others are left as they are."""
    target = output_dir or folders[0]
    require_no_foreign_results(target)
    run = open_run(*folders, *([target] if store_paths(target) else []))
    elsewhere = [path for path in run.stores if path.parent.resolve() != target.resolve()]
    if elsewhere:
        with holding(target / MERGED_STORE), Store.for_writing(target / MERGED_STORE) as merged:
            for path in elsewhere:
                with Store(path) as other:
                    other.check()
                    for _, score in other.scores():
                        video = score.video and (target / score.video).resolve()
                        if video and video.is_relative_to((target / "videos").resolve()) and not video.exists():
                            copy_video(path.parent, str(score.video), video)
                merged.withdraw(run.refuted)
                merged.absorb(path)
    return write_views(Summary(open_run(target)))
