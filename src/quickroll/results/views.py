"""The files that a finished command leaves beside its store."""

from quickroll.core.files import write_whole
from quickroll.results.eval_info import write_eval_info
from quickroll.results.ownership import require_no_foreign_results
from quickroll.results.report import REPORT_FILE, as_html
from quickroll.results.summary import Summary


def write_views(summary: Summary) -> Summary:
    require_no_foreign_results(summary.run.folder)
    write_eval_info(summary)
    if not summary.shard:
        write_whole(summary.run.folder / REPORT_FILE, as_html(summary))
    return summary
