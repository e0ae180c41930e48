"""The files that a finished command leaves beside its store."""

from quickroll.core.files import write_whole
from quickroll.core.request import Shard
from quickroll.results.eval_info import write_eval_info
from quickroll.results.folder import StoredRun
from quickroll.results.report import REPORT_FILE, as_html
from quickroll.results.summary import Summary


def write_views(run: StoredRun, shard: Shard | None = None) -> Summary:
    summary = Summary(run, shard)
    write_eval_info(summary)
    if not shard:
        write_whole(run.folder / REPORT_FILE, as_html(summary))
    return summary
