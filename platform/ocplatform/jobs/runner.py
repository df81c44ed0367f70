"""Runs one step of a job: plans its units, computes them in a pool, and commits the results as they arrive."""

import tempfile
import time
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Self

import pyarrow as pa

from ocplatform.cluster.resources import InfrastructureError
from ocplatform.jobs.batch_executor import BatchExecutor, build_ledger_row
from ocplatform.jobs.batching import StalePlanError, WorkBatcher
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.planning import find_backlog, query_measured_rates, write_pending_units
from ocplatform.jobs.stage import DriverStage, MapStage, Stage
from ocplatform.jobs.versioning import rename_superseded_rows
from ocplatform.lake.retirement import restore_rows
from ocplatform.lake.retry import retry_on_storage_error
from ocplatform.lake.schema import Table, compute_stable_id
from ocplatform.lake.tables.bookkeeping import FAILURES, LEDGER

COMMIT_INTERVAL_S = 30.0
_MAX_BUFFERED_BYTES = 64 << 20
_MAX_PASS_COUNT = 2
_MAX_DEFERRED_COUNT = 100


def run_step(context: StepContext) -> None:
    """Do the pending work of `context`'s step. The outcome is in `context.progress`.

    Raises:
        InputError: If the step's inputs or resources are unusable.
        InfrastructureError: If the workers fail repeatedly for reasons unrelated to their units.
    """
    stage = context.stage
    assert isinstance(stage, MapStage | DriverStage)
    with context.progress:
        retry_on_storage_error(context.lake, partial(_open_tables, stage, context))
        if isinstance(stage, MapStage):
            _run_map_stage(stage.prepare(context), context)
        else:
            _run_driver_stage(stage, context)


def _open_tables(stage: Stage, context: StepContext) -> None:
    context.writer.recover_pending_commit()
    restore_rows(context.writer)
    for table in (*stage.output_tables, FAILURES):
        context.writer.open_table(table)


def _run_driver_stage(stage: DriverStage, context: StepContext) -> None:
    start_time = time.monotonic()
    result = context.progress.result = stage.run(context)
    if result:
        core_seconds = (time.monotonic() - start_time) * stage.resources.cpus
        unit_id = compute_stable_id(stage.stage_name, context.step, result)
        row = build_ledger_row(context.job.name, context.step, stage, unit_id, core_seconds=core_seconds, result=result)
        context.writer.add({LEDGER: [row]})


def _run_map_stage(stage: MapStage, context: StepContext) -> None:
    """Compute the pending units of `stage`, with a further pass for those that infrastructure faults deferred."""
    pass_count = 0
    while pass_count < _MAX_PASS_COUNT:
        with tempfile.TemporaryDirectory(prefix="ocnet-plan-") as directory:
            retry_failed = context.retry_failed and pass_count == 0
            plan = partial(_plan_units, stage, context, retry_failed, Path(directory, "pending_units.arrow"))
            if batcher := retry_on_storage_error(context.lake, plan):
                retry_on_storage_error(context.lake, partial(rename_superseded_rows, stage, context))
                try:
                    _compute_units(stage, context, batcher)
                except StalePlanError:
                    continue
        pass_count += 1
        if not context.progress.deferred_counts:
            stage.finalize(context)
            return


def _plan_units(stage: MapStage, context: StepContext, retry_failed: bool, path: Path) -> WorkBatcher | None:
    """Write the pending units to `path` and return their batcher, or None if there are none."""
    with context.open_session() as session:
        backlog = find_backlog(session, stage, retry_failed)
        context.progress.reset_counts(backlog.finished_count, backlog.failed_count, backlog.total_count)
        if not backlog.pending_count:
            return None
        sources = write_pending_units(session, stage, path)
        rates = query_measured_rates(session, stage)
    seconds_per_unit = (rates.core_seconds if rates else stage.default_core_seconds) / stage.resources.cpus
    worker_count = max(1, context.pool.count_slots(stage.resources))
    return WorkBatcher(path, backlog.pending_count, seconds_per_unit, worker_count, context.lake, sources)


def _compute_units(stage: MapStage, context: StepContext, batcher: WorkBatcher) -> None:
    progress = context.progress
    executor = BatchExecutor(context.job.name, context.step, stage)
    batch_count = sum(1 for _ in batcher.iter_batch_sizes())
    result_lists = context.pool.map(executor, batcher.iter_batches, batch_count, stage.resources)
    with closing(result_lists), CommitBuffer(context) as buffer:
        for results in result_lists:
            for result in results:
                buffer.add(result.rows)
                is_ok = result.rows[LEDGER]["ok"].to_pylist()
                progress.advance(sum(is_ok), len(is_ok) - sum(is_ok), result.deferred_reasons)
            buffer.commit_if_due()
            if progress.deferred_counts.total() > max(_MAX_DEFERRED_COUNT, progress.processed_count):
                raise InfrastructureError(f"Workers fail repeatedly: {progress.deferred_counts.most_common(1)[0][0]}")


class CommitBuffer:
    """Buffers the rows of `context`'s step between commits. It commits on exit, also after an exception or Ctrl-C."""

    def __init__(self, context: StepContext) -> None:
        self._writer = context.writer
        self._new_row_counts = context.progress.new_row_counts
        self._buffered: dict[Table, list[pa.Table]] = defaultdict(list)
        self._buffered_bytes = 0
        self._deadline = time.monotonic() + COMMIT_INTERVAL_S

    def add(self, rows: dict[Table, pa.Table]) -> None:
        """Buffer `rows` for the next commit."""
        for table, table_rows in rows.items():
            self._buffered[table].append(table_rows)
            self._buffered_bytes += table_rows.get_total_buffer_size()

    def commit_if_due(self) -> None:
        """Commit if `COMMIT_INTERVAL_S` has passed since the last commit, or the buffer is full."""
        if time.monotonic() > self._deadline or self._buffered_bytes > _MAX_BUFFERED_BYTES:
            self.commit()

    def commit(self) -> None:
        """Commit the buffered rows."""
        buffered, self._buffered, self._buffered_bytes = self._buffered, defaultdict(list), 0
        if buffered:
            rows = {table: pa.concat_tables(parts).combine_chunks() for table, parts in buffered.items()}
            self._new_row_counts.update(self._writer.commit(rows))
        self._deadline = time.monotonic() + COMMIT_INTERVAL_S

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.commit()
