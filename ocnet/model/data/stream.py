"""The batch sequence of a run. It depends only on the shards, seed and epoch, so it can resume at any step."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise

import numpy as np
import torch

from ocnet.model.config import TrainSettings
from ocnet.model.data.batch import Batch, Collator
from ocnet.model.data.bucketing import plan_shuffled_batches
from ocnet.model.examples import Shard


class BatchStream:
    """Holds at most two shards in memory: the current one, and the next, which a thread prefetches."""

    def __init__(self, shards: Sequence[Shard], settings: TrainSettings, device: torch.device, *, bonds: bool) -> None:
        self._shards, self._settings, self._device, self._bonds = shards, settings, device, bonds
        self._step_counts = [-(-shard.row_count // settings.batch_size) for shard in shards]
        self.steps_per_epoch = sum(self._step_counts)

    def iter_batches(self, first_step: int) -> Iterator[Batch]:
        """Yield the batches from the zero-based `first_step` to the end of the last epoch."""
        with ThreadPoolExecutor(1) as reader:
            loaded_shard, prefetch = None, None
            for (epoch, shard, skip_count), (_, next_shard, _) in pairwise(
                chain(self._iter_schedule(first_step), [(0, -1, 0)])
            ):
                if shard != loaded_shard:
                    examples = prefetch.result() if prefetch else self._shards[shard].load()
                    collator, loaded_shard = Collator(examples, self._device, bonds=self._bonds), shard
                if next_shard not in (shard, -1):
                    prefetch = reader.submit(self._shards[next_shard].load)
                rng = np.random.default_rng([self._settings.seed, epoch, shard + 1])
                plan = plan_shuffled_batches(collator.atom_counts, self._settings.batch_size, rng)
                yield from collator.iter_batches(plan[skip_count:])

    def _iter_schedule(self, first_step: int) -> Iterator[tuple[int, int, int]]:
        """Yield the epoch, the shard index and the number of its batches to skip."""
        first_epoch, skip_count = divmod(first_step, self.steps_per_epoch)
        for epoch in range(first_epoch, self._settings.epochs):
            for shard in np.random.default_rng([self._settings.seed, epoch]).permutation(len(self._shards)):
                if skip_count < self._step_counts[shard]:
                    yield epoch, int(shard), skip_count
                skip_count = max(0, skip_count - self._step_counts[shard])
