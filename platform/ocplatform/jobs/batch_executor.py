"""Computes a batch of units in a killable process, and converts the outcomes to the rows of a commit."""

import io
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import batched

import pyarrow as pa

from ocnet.errors import Failure
from ocnet.workers import WorkerPool
from ocplatform.jobs.stage import MapStage, Stage
from ocplatform.lake.catalog import get_declared_tables
from ocplatform.lake.schema import UNIT_ID_COLUMN, Row, Rows, Table
from ocplatform.lake.tables.bookkeeping import FAILURES, LEDGER

_MAX_INPUT_CHARACTER_COUNT = 4000

type _SerializedResult = tuple[dict[str, bytes], list[str]]
type _TimedOutcome = tuple[Row, Rows | Failure, float]


@dataclass
class BatchResult:
    """The `rows` to commit for a batch, and the reason for each unit that an infrastructure fault left pending."""

    rows: dict[Table, pa.Table] = field(default_factory=dict)
    deferred_reasons: list[str] = field(default_factory=list)

    def __getstate__(self) -> _SerializedResult:
        # The driver deserializes every result, and Arrow IPC is much faster to read than a pickled table.
        return {table.name: _serialize_table(rows) for table, rows in self.rows.items()}, self.deferred_reasons

    def __setstate__(self, state: _SerializedResult) -> None:
        streams, self.deferred_reasons = state
        tables = get_declared_tables()
        self.rows = {tables[name]: pa.ipc.open_stream(stream).read_all() for name, stream in streams.items()}


def build_ledger_row(job: str, step: str, stage: Stage, unit_id: str, **columns: object) -> Row:
    """Return the ledger row of a successful first attempt at `unit_id` in `step` of `job`, updated with `columns`."""
    return {
        "unit_id": unit_id,
        "job": job,
        "step": step,
        "stage": stage.stage_name,
        "tables": ",".join(table.name for table in stage.output_tables),
        "finished_at": datetime.now(UTC),
        "device": stage.device,
        "attempt": 1,
        "items": 1,
        "ok": True,
    } | columns


@dataclass(frozen=True)
class BatchExecutor:
    """The function that a pool's workers apply to each batch of `step` in `job`."""

    job: str
    step: str
    stage: MapStage

    def __call__(self, batch: pa.Table, workers: WorkerPool) -> BatchResult:
        """Compute the units of `batch` in `workers`, and return their output rows and ledger rows."""
        method, versioned_method = self.stage.method, self.stage.versioned_method
        output_rows: dict[Table, list[Row]] = defaultdict(list)
        unit_ids: dict[Table, list[str]] = defaultdict(list)
        ledger_rows, deferred_reasons = [], []
        for unit, outcome, elapsed_s in self._iter_outcomes(batch.to_pylist(), workers):
            if isinstance(outcome, Failure) and outcome.is_transient:
                deferred_reasons.append(outcome.reason)
                continue
            unit_rows = (
                {FAILURES: [self._build_failure_row(unit, outcome)]} if isinstance(outcome, Failure) else outcome
            )
            entry = build_ledger_row(self.job, self.step, self.stage, unit["unit_id"], method=versioned_method) | {
                "ok": not isinstance(outcome, Failure),
                "attempt": unit["attempt"],
                "core_seconds": elapsed_s * self.stage.resources.cpus,
                "rows": sum(len(rows) for table, rows in unit_rows.items() if table != FAILURES),
            }
            ledger_rows.append(entry)
            for table, rows in unit_rows.items():
                defaults: Row = {"method": method} if "method" in table.schema.names else {}
                if table == FAILURES:
                    defaults |= {name: entry[name] for name in ("unit_id", "job", "step", "stage")}
                    defaults["attempts"] = unit["attempt"]
                output_rows[table] += [defaults | row for row in rows]
                unit_ids[table] += [unit["unit_id"]] * len(rows)
        tables = {
            table: table.to_arrow(rows).append_column(UNIT_ID_COLUMN, pa.array(unit_ids[table]))
            for table, rows in output_rows.items()
            if rows
        }
        return BatchResult(tables | {LEDGER: LEDGER.to_arrow(ledger_rows)}, deferred_reasons)

    def _iter_outcomes(self, units: list[Row], workers: WorkerPool) -> Iterator[_TimedOutcome]:
        for group in batched(units, self.stage.batch_size, strict=False):
            yield from self._compute_group(list(group), workers)

    def _compute_group(self, units: list[Row], workers: WorkerPool) -> Iterator[_TimedOutcome]:
        """Yield each unit with its outcome and duration. If the whole call fails, retry `units` one by one."""
        start_time = time.monotonic()
        [result] = workers.map(partial(_time_batch, self.stage), [units], self.stage.time_limit_s)
        if not isinstance(result, Failure):
            outcomes, elapsed_s = result
            yield from ((unit, outcome, elapsed_s / len(units)) for unit, outcome in zip(units, outcomes, strict=True))
        elif len(units) == 1:
            yield units[0], result, time.monotonic() - start_time
        else:
            for unit in units:
                yield from self._compute_group([unit], workers)

    def _build_failure_row(self, unit: Row, failure: Failure) -> Row:
        inputs = {
            name: value for name, value in unit.items() if name not in ("unit_id", "attempt") and value is not None
        }
        return {
            "item": str(unit[self.stage.identity_columns[0]]),
            "kind": failure.kind,
            "reason": failure.reason,
            "evidence": failure.diagnostics,
            "input": json.dumps(inputs, default=lambda _: "…")[:_MAX_INPUT_CHARACTER_COUNT],
        }


def _serialize_table(rows: pa.Table) -> bytes:
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_table(rows)
    return sink.getvalue()


def _time_batch(stage: MapStage, units: list[Row]) -> tuple[list[Rows | Failure], float]:
    start_time = time.monotonic()
    return stage.compute_batch(units), time.monotonic() - start_time
