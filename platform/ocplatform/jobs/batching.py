"""Splits a step's pending units into batches, and reads their deferred inputs from the lake."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ocplatform.jobs.planning import DeferredSource
from ocplatform.lake.retry import retry_on_storage_error
from ocplatform.lake.schema import cast_to_schema
from ocplatform.lake.store import Lake

# A batch is long enough to amortize its dispatch, and short enough to commit often. A large step may get thousands of
# cores, so its batches are longer.
_MIN_BATCH_S = 10.0
_MAX_BATCH_S = 30.0
_LARGE_STEP_BATCH_COUNT = 100_000
# Near the end of a step the batches shrink, so that the workers finish together.
_TAIL_BATCHES_PER_WORKER = 4
_MIN_TAIL_BATCH_S = 1.0
_FIRST_CHUNK_SIZE = 64
_MAX_CHUNK_BYTES = 128 << 20
_READ_VALUE_COUNT = 4_000_000


class StalePlanError(Exception):
    """A file in the plan was deleted, as by `ocnet maintain`, so the step must be planned again."""


@dataclass(frozen=True)
class WorkBatcher:
    """Iterates over the units of a plan in batches that shrink toward the end.

    Attributes:
        path: The file from `write_pending_units`.
        unit_count: The number of units in it.
        seconds_per_unit: The expected duration of one.
        worker_count: The expected number of workers.
        lake: The lake that has `sources`.
        sources: The result of `write_pending_units`.
    """

    path: Path
    unit_count: int
    seconds_per_unit: float
    worker_count: int
    lake: Lake
    sources: Sequence[DeferredSource] = ()

    def iter_batch_sizes(self) -> Iterator[int]:
        """Yield the number of units in each batch."""
        remaining_count = self.unit_count
        total_s = remaining_count * self.seconds_per_unit
        batch_s = min(max(total_s / _LARGE_STEP_BATCH_COUNT, _MIN_BATCH_S), _MAX_BATCH_S)
        while remaining_count:
            tail_size = remaining_count / (_TAIL_BATCHES_PER_WORKER * self.worker_count)
            tail_size = max(tail_size, _MIN_TAIL_BATCH_S / self.seconds_per_unit)
            size = math.ceil(min(batch_s / self.seconds_per_unit, tail_size, remaining_count))
            remaining_count -= size
            yield size

    def iter_batches(self) -> Iterator[pa.Table]:
        """Yield each batch, with all the inputs of its units. Raises `StalePlanError` if their file is gone."""
        chunks = self._iter_chunks()
        buffered = next(chunks)
        for size in self.iter_batch_sizes():
            while len(buffered) < size:
                buffered = pa.concat_tables([buffered, next(chunks)])
            # Copied, because a slice would be pickled with the whole of its parent's buffers.
            yield pa.table(pa.concat_batches(buffered[:size].to_batches()))
            buffered = buffered[size:]

    def _iter_chunks(self) -> Iterator[pa.Table]:
        with pa.ipc.open_stream(pa.OSFile(str(self.path))) as stream:
            if not self.sources:
                yield from map(pa.table, stream)
                return
            # A chunk is a run of units from one Parquet file, sized so that its inputs take about `_MAX_CHUNK_BYTES`.
            chunk_size = _FIRST_CHUNK_SIZE
            for units in _group_by_file(stream, self.sources[0].file_index_column):
                while len(units):
                    chunk, units = units[:chunk_size], units[chunk_size:]
                    for source in self.sources:
                        chunk = retry_on_storage_error(self.lake, partial(_attach_columns, chunk, source, self.lake))
                    chunk_size = max(1, _MAX_CHUNK_BYTES * len(chunk) // chunk.nbytes)
                    yield chunk


def _group_by_file(batches: Iterator[pa.RecordBatch], file_index_column: str) -> Iterator[pa.Table]:
    """Yield runs of units with equal `file_index_column`, each of at most about `_MAX_CHUNK_BYTES`."""
    parts: list[pa.RecordBatch] = []
    current_index, size = None, 0
    for batch in batches:
        runs = np.unique(batch[file_index_column].to_numpy(), return_index=True, return_counts=True)
        for file_index, start, length in zip(*runs, strict=True):
            if parts and (file_index != current_index or size >= _MAX_CHUNK_BYTES):
                yield pa.Table.from_batches(parts)
                parts, size = [], 0
            parts.append(batch.slice(start, length))
            current_index, size = file_index, size + parts[-1].nbytes
    if parts:
        yield pa.Table.from_batches(parts)


def _attach_columns(units: pa.Table, source: DeferredSource, lake: Lake) -> pa.Table:
    """Return `units` with the columns of `source` in place of the columns that locate them."""
    location_columns = [source.file_index_column, source.row_index_column]
    file_indices, row_indices = (units[name].to_numpy() for name in location_columns)
    schema = pa.schema([source.deferred.table.schema.field(name) for name in source.deferred.columns])
    order = np.lexsort((row_indices, file_indices))
    parts: list[pa.Table] = []
    for file_index in np.unique(file_indices):
        rows_in_file = row_indices[order][file_indices[order] == file_index]
        try:
            parts += _read_rows(lake, source.files[file_index], rows_in_file, schema)
        except FileNotFoundError as error:
            raise StalePlanError from error
    values = pa.concat_tables(parts)
    if (np.diff(order) < 0).any():
        values = values.take(np.argsort(order))
    units = units.drop_columns(location_columns)
    return pa.table([*units.columns, *values.columns], names=[*units.column_names, *values.column_names])


def _read_rows(lake: Lake, path: str, row_indices: np.ndarray, schema: pa.Schema) -> Iterator[pa.Table]:
    """Yield the rows at the sorted `row_indices` of a Parquet file, skipping the row groups that have none."""
    with lake.filesystem.open_input_file(path) as handle:
        file = pq.ParquetFile(handle)
        group_start = 0
        for group_index in range(file.num_row_groups):
            group = file.metadata.row_group(group_index)
            start, group_start = group_start, group_start + group.num_rows
            remaining = row_indices[(row_indices >= start) & (row_indices < group_start)]
            if not len(remaining):
                continue
            value_count = sum(group.column(index).num_values for index in range(group.num_columns))
            batch_size = max(1, _READ_VALUE_COUNT * group.num_rows // value_count)
            for batch in file.iter_batches(batch_size, [group_index], schema.names):
                count = np.searchsorted(remaining, start + len(batch))
                # An older file may lack a column, and a compacted one has string views, which `take` rejects.
                yield cast_to_schema(pa.table(batch), schema).take(remaining[:count] - start)
                start, remaining = start + len(batch), remaining[count:]
                if not len(remaining):
                    break
