"""The files that a finished command leaves beside its store."""

from quickroll.reports.eval_info import write_eval_info
from quickroll.reports.pages.report import write_report
from quickroll.results.store.ownership import require_no_foreign_results
from quickroll.results.summary import Summary


def write_views(summary: Summary) -> Summary:
    require_no_foreign_results(summary.run.folder)
    write_eval_info(summary)
    if not summary.shard:
        write_report(summary)
    return summary
