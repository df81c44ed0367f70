"""The report: one self-contained HTML page. Every figure is an aggregate or a sample, so its size is bounded."""

from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from ocplatform.lake.sql import SqlSession
from ocplatform.lake.store import Lake
from ocplatform.report import contents, transport
from ocplatform.report.design import load_design_summaries
from ocplatform.report.lineage import build_lineage_graph
from ocplatform.report.molecule_map import build_molecule_map
from ocplatform.report.shortlist import load_shortlist_summaries
from ocplatform.report.training import plot_model_charts
from ocplatform.tracking.lineage import list_ancestry
from ocplatform.tracking.registry import list_current_models
from ocplatform.tracking.runs import get_code_version
from ocplatform.tracking.store import TrackingStore

_MAX_MODEL_COUNT = 6


def render_page(lake: Lake, tracking: TrackingStore) -> str:
    """Render the report on `lake` and the newest models in `tracking`. Sections without data are omitted."""
    ancestries = [list_ancestry(model) for model in list_current_models(tracking)[-_MAX_MODEL_COUNT:]]
    origins = list({origin.model.uri: origin for ancestry in ancestries for origin in reversed(ancestry)}.values())
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"count": "{:,}".format, "number": _format_number}
    with SqlSession(lake) as session:
        return environment.get_template("page.html").render(
            lake=lake.uri,
            created_at=datetime.now(UTC),
            code_version=get_code_version(),
            totals=contents.count_rows(session),
            shortlists=load_shortlist_summaries(session),
            designs=load_design_summaries(session),
            funnel=contents.summarize_funnel(session),
            failures=contents.count_failures(session),
            map=build_molecule_map(session),
            sizes=contents.plot_sizes(session),
            elements=contents.compute_element_fractions(session),
            properties=contents.plot_properties(session),
            couplings=transport.plot_couplings(session),
            mobilities=transport.list_highest_mobilities(session),
            models=[chart for origin in origins[-_MAX_MODEL_COUNT:] for chart in plot_model_charts(origin.model)],
            lineage=build_lineage_graph(origins),
        )


def _format_number(value: float | None) -> str:
    """Format `value` with three significant digits, or as an integer from 100 to a million."""
    if value is None:
        return "–"
    return (f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:#.3g}").replace("-", "−")
