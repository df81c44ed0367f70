"""Featurization of a table in batches, shared by `predict` and `embed`."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from ocnet.errors import Failure
from ocnet.io.entry import Entry
from ocnet.io.table import InputBatch, InputTable
from ocnet.learn.features.entries import FEATURIZATION_TIMEOUT_S, FeaturizedEntry, PolymerMode, featurize_entry
from ocnet.learn.features.spec import FeatureSpec
from ocnet.workers import WorkerPool

# A few seconds of work at each feature level.
_ROWS_PER_WORKER = {"graph": 1024, "geometry": 256, "xtb": 128}
_MAX_CACHED_ENTRY_COUNT = 10_000  # about 100 MB


class Featurizer:
    """Featurizes on a worker pool, with an LRU cache: a dye in several solvents is computed once."""

    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        self._cache: OrderedDict[tuple[Entry, object], FeaturizedEntry | Failure] = OrderedDict()

    def featurize(
        self, entries: Sequence[Entry], specs: Collection[FeatureSpec], polymer_mode: PolymerMode
    ) -> list[FeaturizedEntry | Failure]:
        """Return the result of `featurize_entry` with `specs` and `polymer_mode`, or the failure, for `entries`."""
        options = frozenset(specs), polymer_mode
        outcomes = {entry: self._cache.pop((entry, options)) for entry in entries if (entry, options) in self._cache}
        new_entries = [entry for entry in dict.fromkeys(entries) if entry not in outcomes]
        featurize = partial(featurize_entry, specs=specs, polymer_mode=polymer_mode)
        outcomes |= zip(new_entries, self._pool.map(featurize, new_entries, FEATURIZATION_TIMEOUT_S), strict=True)
        for entry, outcome in outcomes.items():
            if not (isinstance(outcome, Failure) and outcome.is_transient):
                self._cache[entry, options] = outcome
        while len(self._cache) > _MAX_CACHED_ENTRY_COUNT:
            self._cache.popitem(last=False)
        return [outcomes[entry] for entry in entries]


def iter_featurized_batches[Result](
    table: InputTable,
    specs: Collection[FeatureSpec],
    featurize_batch: Callable[[Featurizer, InputBatch], Result],
    worker_count: int | None,
    prefetch: bool = False,
) -> Iterator[tuple[InputBatch, Result]]:
    """Yield each batch of `table` with its featurized form.

    Args:
        table: The rows.
        specs: The features that are computed, which determine the batch size.
        featurize_batch: Featurizes one batch.
        worker_count: The number of processes; None for one a core.
        prefetch: Featurize the next batch while the caller works on this one. Use it when the caller runs on a GPU;
            on the CPU, the two would compete for the same cores.
    """
    # The pool closes first, which ends a batch that the thread is still waiting for.
    with ThreadPoolExecutor(1) as thread, WorkerPool(worker_count) as pool:
        featurizer = Featurizer(pool)
        batch_size = pool.worker_count * min(_ROWS_PER_WORKER[spec.inputs] for spec in specs)
        batches = ((batch, featurize_batch(featurizer, batch)) for batch in table.iter_batches(batch_size))
        if not prefetch:
            yield from batches
            return
        pending = thread.submit(next, batches, None)
        while result := pending.result():
            pending = thread.submit(next, batches, None)
            yield result
