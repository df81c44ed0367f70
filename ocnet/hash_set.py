"""A set of 64-bit hashes that takes 8 bytes per element and is queried with arrays."""

import numpy as np

from ocnet.arrays import BoolArray, IntArray


class HashSet:
    """Hashes of one integer dtype, in sorted runs. Each run is more than twice as long as the next."""

    def __init__(self) -> None:
        self._runs: list[IntArray] = []

    def add(self, hashes: IntArray) -> None:
        """Insert `hashes`, which may be unsorted or empty."""
        if not len(hashes):
            return
        run = np.sort(hashes)
        while self._runs and len(self._runs[-1]) <= 2 * len(run):
            run = np.concatenate([self._runs.pop(), run])
            run.sort()
        self._runs.append(run)

    def contains(self, hashes: IntArray) -> BoolArray:
        """Return for each of `hashes` whether it is in the set."""
        is_present = np.zeros(len(hashes), bool)
        for run in self._runs:
            is_present |= run.take(run.searchsorted(hashes), mode="clip") == hashes
        return is_present

    def find_new_indices(self, hashes: IntArray) -> IntArray:
        """Return, in ascending order, the index of the first occurrence of each of `hashes` that is not in the set."""
        distinct, first_indices = np.unique(hashes, return_index=True)
        return np.sort(first_indices[~self.contains(distinct)])
