"""Unit ids, and the pending units of a step: those that the ledger lacks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ocplatform.jobs.stage import DeferredColumns, MapStage
from ocplatform.lake.schema import quote_literal
from ocplatform.lake.sql import SqlSession

_RECORD_BATCH_SIZE = 2048
_SPILL_BATCH_SIZE = 1 << 18
_MAX_AGGREGATED_ROW_COUNT = 1_000_000


@dataclass(frozen=True)
class Backlog:
    """A step's units by state. `failed_count` leaves out the failed units that will be retried."""

    finished_count: int
    failed_count: int
    pending_count: int

    @property
    def total_count(self) -> int:
        """All units of the step."""
        return self.finished_count + self.failed_count + self.pending_count


class UnitRates(NamedTuple):
    """The mean cost and output of one unit."""

    core_seconds: float
    row_count: float


@dataclass(frozen=True)
class DeferredSource:
    """The Parquet `files` that hold `deferred`, and the plan's columns that locate each unit's row in them."""

    deferred: DeferredColumns
    files: list[str]
    file_index_column: str
    row_index_column: str


def find_backlog(session: SqlSession, stage: MapStage, retry_failed: bool) -> Backlog:
    """Count the units of `stage` by state. With `retry_failed`, failed units are pending.

    Also defines the view `pending_units` in `session`, with each unit's `unit_id`, `attempt` and inputs.
    """
    stage.define_inputs(session)
    _define_units(session, stage)
    # Stored in every lake: a change to this formula would recompute all units.
    id_parts = [quote_literal(stage.stage_name), quote_literal(stage.versioned_method)]
    id_parts += [f"coalesce(units.{column}::VARCHAR, '')" for column in stage.identity_columns]
    session.define_view(
        "unit_states",
        f"""
        SELECT *, ok IS NULL OR (NOT ok AND {retry_failed}) AS is_pending
        FROM (SELECT left(md5(concat_ws('|', {", ".join(id_parts)})), 24) AS unit_id, * FROM units)
        LEFT JOIN (
            SELECT unit_id, bool_or(ok) AS ok, max(attempt) AS attempt_count
            FROM ledger WHERE {_build_ledger_filter(stage)} GROUP BY unit_id
        ) USING (unit_id)
        """,
    )
    session.define_view(
        "pending_units",
        """
        SELECT * EXCLUDE (ok, attempt_count, is_pending), coalesce(attempt_count, 0) + 1 AS attempt
        FROM unit_states WHERE is_pending
        """,
    )
    counts = "count(*) FILTER (ok), count(*) FILTER (NOT ok AND NOT is_pending), count(*) FILTER (is_pending)"
    return Backlog(*session.query(f"SELECT {counts} FROM unit_states").row(0))


def query_measured_rates(session: SqlSession, stage: MapStage) -> UnitRates | None:
    """Return the mean rates of the units with `stage`'s method in `session`'s ledger, or None if there are none."""
    means = session.query(f"SELECT avg(core_seconds), avg(rows) FROM ledger WHERE {_build_ledger_filter(stage)}")
    rates = UnitRates(*means.row(0))
    return rates if rates.core_seconds else None


def write_pending_units(session: SqlSession, stage: MapStage, path: Path) -> list[DeferredSource]:
    """Write the view `pending_units` of `session` to the Arrow stream `path`, so that the plan needs no memory.

    Returns:
        The location of each of `stage.deferred_columns`. The units are sorted by their rows in the first.
    """
    sources = [_define_row_locations(session, deferred, index) for index, deferred in enumerate(stage.deferred_columns)]
    sql = "SELECT pending_units.*"
    sql += "".join(f", {source.file_index_column}, {source.row_index_column}" for source in sources)
    sql += " FROM pending_units"
    for index, source in enumerate(sources):
        unit_column = source.deferred.unit_column or source.deferred.key_column
        sql += f" JOIN row_locations_{index} ON row_locations_{index}.row_key = pending_units.{unit_column}"
    if sources:
        sql += f" ORDER BY {sources[0].file_index_column}, {sources[0].row_index_column}"
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(str(path), session.get_schema(sql), options=options) as stream:
        for _ in _iter_unit_slices(session, sources[0]) if stage.unit_grouping and sources else [None]:
            for batch in session.iter_batches(sql, batch_size=_RECORD_BATCH_SIZE):
                stream.write_batch(batch)
    return sources


def _iter_unit_slices(session: SqlSession, source: DeferredSource) -> Iterator[None]:
    """Narrow the view `units` to each run of `source`'s rows in turn, because all lists would not fit a join."""
    unit_column, slice_count = source.deferred.unit_column or source.deferred.key_column, _count_partitions(session)
    order = f"{source.file_index_column}, {source.row_index_column}"
    slices = session.query(
        f"""
        SELECT row_key, ntile({slice_count}) OVER (ORDER BY {order}) - 1 AS slice_index
        FROM row_locations_0 WHERE row_key IN (SELECT {unit_column} FROM all_units)
        """
    )
    for keys in slices.sort("slice_index").partition_by("slice_index"):
        session.define_view("slice_keys", keys.to_arrow())
        session.define_view("units", f"FROM all_units WHERE {unit_column} IN (SELECT row_key FROM slice_keys)")
        yield
    session.define_view("units", "FROM all_units")


def _count_partitions(session: SqlSession) -> int:
    return max(1, math.ceil(session.query("SELECT count(*) FROM all_unit_rows").item() / _MAX_AGGREGATED_ROW_COUNT))


def _define_units(session: SqlSession, stage: MapStage) -> None:
    sql = stage.build_units_sql()
    if (grouping := stage.unit_grouping) is None:
        session.define_view("units", sql)
        return
    batches = map(pa.table, session.iter_batches(grouping.rows_sql, _SPILL_BATCH_SIZE))
    session.define_view("all_unit_rows", chain([session.get_schema(grouping.rows_sql).empty_table()], batches))
    partition_count = _count_partitions(session)

    def aggregate_partition(index: int) -> pa.Table:
        session.define_view(
            "unit_rows", f"FROM all_unit_rows WHERE hash({grouping.column}) % {partition_count} = {index}"
        )
        return session.build_relation(sql).to_arrow_table()

    session.define_view("all_units", map(aggregate_partition, range(partition_count)))
    session.define_view("units", "FROM all_units")


def _build_ledger_filter(stage: MapStage) -> str:
    return f"stage = {quote_literal(stage.stage_name)} AND method = {quote_literal(stage.versioned_method)}"


def _define_row_locations(session: SqlSession, deferred: DeferredColumns, index: int) -> DeferredSource:
    lake, name = session.lake, deferred.table.name
    delta_table = lake.load_table(name, session.versions.get(name))
    assert delta_table is not None, f"a pending unit refers to {name}, so that table exists"
    source = DeferredSource(deferred, lake.list_data_files(name, delta_table), f"_file_{index}", f"_row_{index}")
    uris = ", ".join(quote_literal(("" if lake.is_local else "s3://") + file) for file in source.files)
    session.connection.sql(
        f"""
        SELECT {deferred.key_column} AS row_key, file_index::INTEGER AS {source.file_index_column},
            file_row_number::INTEGER AS {source.row_index_column}
        FROM read_parquet([{uris}], hive_partitioning = false)
        """
    ).create_view(f"row_locations_{index}")
    return source
