"""`ocnet run --plan`: the pending work of each step, and its cost. Nothing is written.

A step's inputs may not exist yet, so the rows that each step will add are carried forward to the next. Rates are those
that the lake has measured for the same method, or else the stage's defaults.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

import polars as pl

from ocnet.errors import InputError
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.planning import Backlog, find_backlog, query_measured_rates
from ocplatform.jobs.selection import find_selection_tables
from ocplatform.jobs.stage import DriverStage, MapStage
from ocplatform.lake.schema import Table, quote_literal
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.statistics import get_table_sizes
from ocplatform.lake.tables.molecules import MOLECULES

_SAMPLE_SIZE = 300
# In a smaller table, the Parquet metadata would dominate the size of a row.
_MIN_REPRESENTATIVE_SIZE_MB = 0.5
_COLUMN_TYPES = {
    "finished": pl.Int64,
    "failed": pl.Int64,
    "to_do": pl.Int64,
    "core_hours": pl.Float64,
    "storage_gb": pl.Float64,
    "rates": pl.String,
}


class _StepEstimate(NamedTuple):
    """One row of the result, in the order of `_COLUMN_TYPES`."""

    finished_count: int | None = None
    failed_count: int | None = None
    pending_count: int | None = None
    core_hours: float | None = None
    storage_gb: float | None = None
    rate_source: str = "none"


@dataclass
class _ProjectedTableSizes:
    """The lake's current sizes, and the rows that the steps estimated so far will add."""

    sizes: dict[str, tuple[int, float]]  # Row count and MB.
    added_row_counts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    molecule_sample: pl.DataFrame | None = None  # Of the molecules that are not generated yet.

    def get_row_count(self, table: Table) -> int:
        return self.sizes.get(table.name, (0, 0))[0]

    def get_projected_row_count(self, table: Table) -> float:
        return self.get_row_count(table) + self.added_row_counts[table.name]

    def add_rows(self, tables: Sequence[Table], row_count: float, default_bytes_per_row: float) -> float:
        """Project `row_count` more rows, divided evenly among `tables`, and return their size in GB."""
        sizes = [self.sizes.get(table.name, (0, 0)) for table in tables]
        for table in tables:
            self.added_row_counts[table.name] += row_count / len(tables)
        if all(count and size_mb > _MIN_REPRESENTATIVE_SIZE_MB for count, size_mb in sizes):
            return row_count * fmean(size_mb / count for count, size_mb in sizes) / 1e3
        return row_count * default_bytes_per_row / 1e9


def estimate_job_cost(contexts: Sequence[StepContext]) -> pl.DataFrame:
    """Return the unit counts, core-hours and storage of each step in `contexts`, and a last row with the totals."""
    table_sizes = get_table_sizes(contexts[0].lake).to_dicts()
    projection = _ProjectedTableSizes({row["table"]: (row["rows"], row["size_mb"]) for row in table_sizes})
    rows = []
    for context in contexts:
        with context.add_step_to_errors():
            rows.append((context.step, *_estimate_step(replace(context, dry_run=True), projection)))
    estimates = pl.DataFrame(rows, {"step": pl.String} | _COLUMN_TYPES, orient="row")
    total = estimates.select(pl.sum("core_hours", "storage_gb"), step=pl.lit("total"))
    return pl.concat([estimates, total], how="diagonal")


def _estimate_step(context: StepContext, projection: _ProjectedTableSizes) -> _StepEstimate:
    stage = context.stage
    if isinstance(stage, MapStage):
        return _estimate_map_stage(stage, context, projection)
    if isinstance(stage, DriverStage) and (work := stage.estimate_remaining_work(context)):
        if work.molecule_sample:
            projection.molecule_sample = pl.DataFrame(work.molecule_sample)
        row_count = len(stage.output_tables) * work.pending_count
        storage_gb = projection.add_rows(stage.output_tables, row_count, work.bytes_per_row)
        core_hours, rate_source = work.core_seconds / 3600, "measured" if work.is_measured else "typical"
        return _StepEstimate(work.finished_count, 0, work.pending_count, core_hours, storage_gb, rate_source)
    step_filter = f"job = {quote_literal(context.job.name)} AND step = {quote_literal(context.step)}"
    last_run = context.lake.query(f"SELECT arg_max(core_seconds, finished_at) FROM ledger WHERE {step_filter}")
    if (core_seconds := last_run.item()) is None:
        return _StepEstimate(0, 0, 1)
    if any(projection.added_row_counts.values()):
        return _StepEstimate(0, 0, 1, core_seconds / 3600, rate_source="last run")
    return _StepEstimate(rate_source="runs again if changed")


def _estimate_map_stage(stage: MapStage, context: StepContext, projection: _ProjectedTableSizes) -> _StepEstimate:
    backlog, rates, output = Backlog(0, 0, 0), None, stage.default_output_estimate
    if output.grouped_by and stage.input_table:
        group_count = max(projection.get_projected_row_count(output.grouped_by), 1)
        group_size = max(projection.get_projected_row_count(stage.input_table), 1) / group_count
        output = replace(output, units_per_input=1 / group_size, rows_per_unit=group_size)
    with context.open_session() as session:
        atom_counts: list[int] = []
        with suppress(InputError):  # The step needs the output of an earlier one, such as a model.
            stage = stage.prepare(context)
            backlog, rates = find_backlog(session, stage, context.retry_failed), query_measured_rates(session, stage)
            if stage.input_table == MOLECULES and backlog.pending_count and not rates:
                sample = f"SELECT molecule_id FROM pending_units ORDER BY unit_id LIMIT {_SAMPLE_SIZE}"
                sizes = session.query(f"SELECT heavy_atoms FROM molecules JOIN ({sample}) USING (molecule_id)")
                atom_counts = sizes["heavy_atoms"].to_list()
        input_count = session.query("SELECT count(*) FROM selected").item() if stage.input_table else 0
    added_input_count, added_atom_counts = _estimate_added_inputs(context, input_count, projection)
    is_ratio_known = backlog.total_count and input_count
    added_unit_count = added_input_count * (
        backlog.total_count / input_count if is_ratio_known else output.units_per_input
    )
    pending_count = backlog.pending_count + added_unit_count
    if rates:
        core_seconds, row_count = pending_count * rates.core_seconds, pending_count * rates.row_count
    else:
        core_seconds = backlog.pending_count * _estimate_unit_cost(stage, atom_counts)
        core_seconds += added_unit_count * _estimate_unit_cost(stage, added_atom_counts)
        row_count = pending_count * output.rows_per_unit
    return _StepEstimate(
        backlog.finished_count,
        backlog.failed_count,
        math.ceil(pending_count),
        core_seconds / 3600,
        projection.add_rows(stage.output_tables, row_count, output.bytes_per_row),
        "measured" if rates else "typical",
    )


def _estimate_unit_cost(stage: MapStage, heavy_atom_counts: list[int]) -> float:
    if not heavy_atom_counts:
        return stage.default_core_seconds
    return fmean(map(stage.estimate_core_seconds, heavy_atom_counts))


def _estimate_added_inputs(
    context: StepContext, input_count: int, projection: _ProjectedTableSizes
) -> tuple[float, list[int]]:
    """Return how many more rows the step will select after the earlier steps, and a sample of their heavy atoms."""
    table, select = context.stage.input_table, context.stage.select
    if table is None:
        return 0, []
    added_row_count = projection.added_row_counts[table.name]
    sample = projection.molecule_sample if table == MOLECULES else None
    atom_counts = [] if sample is None else sample["heavy_atoms"].to_list()
    if select is None:
        return added_row_count, atom_counts
    selected_fraction = input_count / projection.get_row_count(table) if input_count else 1.0
    with SqlSession(context.lake) as session:
        table_names = find_selection_tables(session, select, context.define_step_views(session, select))
        if not any(projection.added_row_counts[name] for name in table_names | {table.name}):
            return 0, []
        limit = session.parse_limit(select)
    if sample is not None and table_names == {MOLECULES.name}:
        with SqlSession(context.lake) as session:
            session.define_view(MOLECULES.name, sample.to_arrow())
            session.define_view("selected", select)
            atom_counts = session.query("FROM molecules SEMI JOIN selected USING (molecule_id)")[
                "heavy_atoms"
            ].to_list()
        selected_fraction = len(atom_counts) / len(sample)
    if limit is None:
        return selected_fraction * added_row_count, atom_counts
    return max(0, min(limit, projection.get_projected_row_count(table)) - input_count), atom_counts
