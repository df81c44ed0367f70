"""Stage `report`: the page that `ocnet report` writes, stored in the lake as STEP.html."""

from typing import TYPE_CHECKING, override

from ocplatform.jobs.stage import DriverStage
from ocplatform.lake.catalog import get_declared_tables
from ocplatform.lake.schema import compute_stable_id
from ocplatform.lake.tables.bookkeeping import LEDGER, PINS, SELECTIONS, SETS
from ocplatform.tracking.registry import list_current_models
from ocplatform.tracking.runs import get_code_version

if TYPE_CHECKING:
    from ocplatform.jobs.context import StepContext


class ReportStage(DriverStage):
    """Renders the report, unless the stored page was rendered from the same tables, models and code."""

    stage_name = "report"
    uses_pool = False
    uses_tracking = True

    @override
    def run(self, context: StepContext) -> str:
        file_name = f"{context.step}.html"
        table_names = get_declared_tables().keys() - {LEDGER.name, PINS.name, SELECTIONS.name, SETS.name}
        model_uris = [model.uri for model in list_current_models(context.tracking)]
        fingerprint = compute_stable_id(context.lake.get_versions(*table_names), model_uris, get_code_version())
        trailer = f"<!-- {fingerprint} -->\n".encode()
        if not (context.lake.read_file(file_name) or b"").endswith(trailer):
            from ocplatform.report.page import render_page  # Matplotlib is slow to import.

            context.lake.write_file(file_name, render_page(context.lake, context.tracking).encode() + trailer)
        return f"{context.lake.uri}/{file_name}"
