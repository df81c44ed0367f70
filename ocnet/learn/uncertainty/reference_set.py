"""The fingerprints and descriptors of a model's training rows, to which new rows are compared."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ocnet.arrays import Array, IntArray
from ocnet.learn.features.fingerprints import BIT_COUNT, Fingerprints
from ocnet.learn.features.spec import format_element_symbols
from ocnet.model.samples import SOLVENT, Samples

_MAX_Z_SCORE = 6
_MAX_LISTED_COUNT = 3
_RANGE_QUANTILE, _RANGE_MARGIN_DEVIATIONS = 0.001, 0.5


@dataclass(frozen=True, eq=False)
class TrainingReferenceSet:
    """The inputs of the Gaussian process and of the applicability domain."""

    bit_counts: IntArray  # (rows,) see `Fingerprints`
    bits: IntArray
    descriptors: Array  # (rows, columns) standardized, with 0 where missing
    mean: Array  # (columns,)
    deviation: Array  # (columns,) infinite for a constant column
    descriptor_range: Array  # (2, columns) the limits of the domain, not standardized
    elements: IntArray  # the atomic numbers in the solutes

    @classmethod
    def from_samples(cls, samples: Samples) -> Self:
        """Build the reference set of the training `samples`."""
        fingerprints, raw = Fingerprints.from_samples(samples), _stack_descriptors(samples)
        raw = np.where(np.isnan(raw).all(axis=0), 0, raw)
        mean, deviation = np.nanmean(raw, axis=0), np.nanstd(raw, axis=0)
        low, high = np.nanquantile(raw, [_RANGE_QUANTILE, 1 - _RANGE_QUANTILE], axis=0)
        margin = _RANGE_MARGIN_DEVIATIONS * deviation + 1e-4 * np.abs(mean)
        deviation = np.where(deviation > 1e-6 * np.abs(mean), deviation, np.inf)
        return cls(
            fingerprints.counts,
            fingerprints.bits,
            _standardize_columns(raw, mean, deviation),
            mean,
            deviation,
            np.stack([low - margin, high + margin]),
            np.unique(samples.elements[samples.parts != SOLVENT]),
        )

    def __len__(self) -> int:
        return len(self.bit_counts)

    def standardize_descriptors(self, samples: Samples) -> Array:
        """Return the descriptors of `samples` as clipped z-scores of the training rows."""
        return _standardize_columns(_stack_descriptors(samples), self.mean, self.deviation)

    def compute_similarity(self, fingerprints: Fingerprints) -> Tensor:
        """Return the Tanimoto similarity to `fingerprints`, with the shape (reference rows, new rows)."""
        counts = torch.from_numpy(fingerprints.counts)
        dense = torch.zeros(BIT_COUNT, len(counts))
        dense[torch.from_numpy(fingerprints.bits).long(), torch.arange(len(counts)).repeat_interleave(counts)] = 1
        intersections = self._sparse_bits @ dense
        unions = (torch.from_numpy(self.bit_counts).float()[:, None] + counts.float()).sub_(intersections)
        return intersections.div_(unions)

    def get_fingerprints(self, rows: IntArray) -> Fingerprints:
        """Return the fingerprints at the indices `rows`."""
        offsets = np.cumsum(self.bit_counts) - self.bit_counts
        bits = [self.bits[offsets[row] : offsets[row] + self.bit_counts[row]] for row in rows]
        return Fingerprints(self.bit_counts[rows], np.concatenate(bits))

    def find_range_violations(self, samples: Samples, descriptor_names: Sequence[str]) -> list[str]:
        """Return for each of `samples` its unseen elements, or else its out-of-range `descriptor_names`, or ""."""
        raw, reasons = _stack_descriptors(samples), [""] * len(samples)
        is_outside = (raw < self.descriptor_range[0]) | (raw > self.descriptor_range[1])
        for row in np.flatnonzero(is_outside.any(axis=1)):
            names = [descriptor_names[column] for column in np.flatnonzero(is_outside[row]).tolist()]
            listed = ", ".join(names[:_MAX_LISTED_COUNT]) + (", …" if len(names) > _MAX_LISTED_COUNT else "")
            reasons[row] = f"outside the training range in {listed}"
        is_unseen = ~np.isin(samples.elements, self.elements) & (samples.parts != SOLVENT)
        rows, elements = np.repeat(np.arange(len(samples)), samples.atom_counts)[is_unseen], samples.elements[is_unseen]
        for row in np.unique(rows):
            reasons[row] = f"no training molecule has {format_element_symbols(set(elements[rows == row]))}"
        return reasons

    @cached_property
    def _sparse_bits(self) -> Tensor:
        row_offsets = torch.from_numpy(np.append(0, np.cumsum(self.bit_counts))).int()
        with warnings.catch_warnings(action="ignore"):  # torch warns that CSR tensors are in beta.
            return torch.sparse_csr_tensor(
                row_offsets,
                torch.from_numpy(self.bits).int(),
                torch.ones(len(self.bits)),
                (len(self), BIT_COUNT),
                check_invariants=True,
            )


def _stack_descriptors(samples: Samples) -> Array:
    return np.hstack([samples.molecule_values, samples.features], dtype=float)


def _standardize_columns(raw: Array, mean: Array, deviation: Array) -> Array:
    return np.nan_to_num((raw - mean) / deviation).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE).astype(np.float16)
