"""The shared structure of the file workflows: one output row for each input row, in order, with a status."""

import hashlib
import pickle
from annotationlib import Format
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, update_wrapper
from inspect import signature
from itertools import tee
from time import monotonic
from typing import Any

import polars as pl

from ocnet.errors import Failure
from ocnet.io.entry import Entry
from ocnet.io.results import ResultTable, Row
from ocnet.io.table import InputTable
from ocnet.workers import WorkerPool

_BATCH_SIZE = 4096
_PROGRESS_INTERVAL_S = 0.5
_MAX_CACHED_OUTCOMES = 65_536

type _Outcome = Row | list[Row] | Failure


@dataclass(frozen=True)
class ResultStream:
    """A table that is computed as its `batches` are read. `row_count` is the expected number of rows."""

    row_count: int
    batches: Iterator[pl.DataFrame]


class TableWorkflow[**Arguments]:
    """A callable that returns a whole table. Its `stream` takes the same arguments and returns a `ResultStream`."""

    def __init__(self, stream: Callable[Arguments, ResultStream]) -> None:
        self.stream = stream
        update_wrapper(self, stream)
        self.__signature__ = signature(stream, annotation_format=Format.FORWARDREF).replace(
            return_annotation=pl.DataFrame
        )

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> pl.DataFrame:
        return pl.concat(self.stream(*args, **kwargs).batches, rechunk=True)


def make_table_workflow[**Arguments](stream: Callable[Arguments, ResultStream]) -> TableWorkflow[Arguments]:
    """Wrap the function `stream` in a `TableWorkflow`; use it as a decorator."""
    return TableWorkflow(stream)


def map_rows(
    table: InputTable,
    function: Callable[[Entry], Row | list[Row]],
    schema: Mapping[str, Any],
    timeout_s: float,
    worker_count: int | None = None,
    thread_count: int = 1,
    device: str = "cpu",
) -> ResultStream:
    """Apply `function` to each entry of `table` in a `WorkerPool`. A repeated entry is computed once.

    Args:
        table: The input.
        function: Returns the entry's result row, or several rows that each repeat the input columns.
        schema: The types of the result columns, without `status`.
        timeout_s: The timeout for one entry.
        worker_count: The number of processes. Default: one for each core.
        thread_count: The number of native threads in each process.
        device: `cpu` hides the GPUs from the processes.

    Returns:
        The input columns, the result columns and `status`.
    """

    def iter_batches() -> Iterator[pl.DataFrame]:
        submitted_batches, input_batches = tee(table.iter_batches(_BATCH_SIZE))
        entries = (entry for batch in submitted_batches for entry in batch.entries)
        with WorkerPool(worker_count, thread_count, device) as pool:
            outcomes = _map_distinct_entries(pool, function, entries, timeout_s)
            for batch in input_batches:
                rows: list[Row | Failure] = []
                input_indices: list[int] = []
                deadline = monotonic() + _PROGRESS_INTERVAL_S
                for index in range(len(batch.entries)):
                    outcome = next(outcomes)
                    rows += outcome if isinstance(outcome, list) else [outcome]
                    input_indices += [index] * (len(rows) - len(input_indices))
                    if monotonic() > deadline or index == len(batch.entries) - 1:
                        yield ResultTable.from_outcomes(rows, schema).join_input_columns(batch.columns[input_indices])
                        rows, input_indices, deadline = [], [], monotonic() + _PROGRESS_INTERVAL_S

    return ResultStream(table.row_count, iter_batches())


@dataclass
class _CachedOutcome:
    is_submitted: bool = False
    outcome: Any = None


def _map_distinct_entries(
    pool: WorkerPool, function: Callable[[Entry], Row | list[Row]], entries: Iterable[Entry], timeout_s: float
) -> Iterator[_Outcome]:
    get_cached_outcome = lru_cache(_MAX_CACHED_OUTCOMES)(lambda digest: _CachedOutcome())

    def iter_requests() -> Iterator[tuple[Entry | None, _CachedOutcome]]:
        for entry in entries:
            cached = get_cached_outcome(hashlib.blake2b(pickle.dumps(entry), digest_size=16).digest())
            is_repeat, cached.is_submitted = cached.is_submitted, True
            yield None if is_repeat else entry, cached

    # A repeat is submitted as None, so that the pool's limit on pending items also bounds how far the input is read.
    submitted, requests = tee(iter_requests())
    outcomes = pool.map(lambda entry: entry and function(entry), (entry for entry, _ in submitted), timeout_s)
    for outcome, (entry, cached) in zip(outcomes, requests, strict=True):
        if entry is not None:
            cached.outcome = outcome
        yield cached.outcome
