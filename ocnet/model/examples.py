"""Samples with their targets, and the shards in which a large table is read. Imports no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from ocnet.arrays import Array, IntArray
from ocnet.model.samples import Samples


@dataclass(frozen=True, eq=False)
class Examples:
    """Samples with optional targets, loss weights and censoring."""

    samples: Samples
    targets: Array | None = None  # (samples, targets), NaN where missing
    weights: Array | None = None  # (samples, targets), multiplying each term of the loss
    bounds: IntArray | None = None  # (samples, targets): -1 if the true value is below the target, 1 if above, else 0

    def __len__(self) -> int:
        return len(self.samples)

    def take(self, rows: NDArray[Any] | slice) -> Examples:
        """Return the examples selected by `rows`: indices, a mask or a slice."""
        targets, weights = (None if array is None else array[rows] for array in (self.targets, self.weights))
        return Examples(self.samples.take(rows), targets, weights, None if self.bounds is None else self.bounds[rows])


@dataclass(frozen=True)
class Shard:
    """A part of a data set that fits in memory. `load` always returns the same `row_count` examples, in order."""

    row_count: int
    load: Callable[[], Examples]
