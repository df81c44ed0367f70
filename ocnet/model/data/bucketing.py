"""Assignment of samples to batches. The cost of attention is quadratic in the padded length, so sizes are bucketed."""

from collections.abc import Iterator

import numpy as np

from ocnet.arrays import IntArray


def compute_bucket_size(atom_counts: IntArray) -> IntArray:
    """Round `atom_counts` up so that the token counts, with CLS, are 8, 16, … 64, 80, … 128, 160, …."""
    token_counts = atom_counts + 1
    step = np.maximum(8, 2 ** np.ceil(np.log2(token_counts)).astype(int) // 8)
    return -(-token_counts // step) * step - 1


def plan_shuffled_batches(atom_counts: IntArray, batch_size: int, rng: np.random.Generator) -> list[IntArray]:
    """Partition the indices of `atom_counts` into batches of `batch_size`, shuffled by `rng` within size buckets."""
    order = np.lexsort((rng.random(len(atom_counts)), compute_bucket_size(atom_counts)))
    batches = np.split(order, range(batch_size, len(order), batch_size))
    return [batches[i] for i in rng.permutation(len(batches))]


def plan_sorted_batches(atom_counts: IntArray, max_pair_count: int) -> Iterator[IntArray]:
    """Partition the indices of `atom_counts`, largest first, into batches of at most `max_pair_count` padded pairs.

    A sample above the limit gets a batch of its own.
    """
    order = np.argsort(-atom_counts, kind="stable")
    while len(order):
        row_count = max(1, max_pair_count // (int(atom_counts[order[0]]) + 1) ** 2)
        yield order[:row_count]
        order = order[row_count:]
