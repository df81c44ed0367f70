"""Morgan-style count fingerprints, hashed directly from packed samples. Models store the bits."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ocnet.arrays import IntArray
from ocnet.model.samples import SOLVENT, Samples

BIT_COUNT = 1 << 14
_RADIUS = 2
_HASHED_ATOM_TYPE_COUNT = 5  # hydrogens, degree, charge, π electrons, aromaticity


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """The set bits of each sample, concatenated. The k-th occurrence of an atom environment sets its own bit."""

    counts: IntArray  # (samples,) the number of set bits
    bits: IntArray

    @classmethod
    def from_samples(cls, samples: Samples) -> Self:
        """Hash the environments of the heavy atoms of `samples`, except the solvent's, up to a radius of two bonds."""
        sample_indices = np.repeat(np.arange(len(samples)), samples.atom_counts)
        atom_offsets = np.cumsum(samples.atom_counts) - samples.atom_counts
        first, second = (samples.bonds + np.repeat(atom_offsets, samples.bond_counts)[:, None]).T
        bond_types = samples.bond_types.astype(np.uint64)

        # The bits of a further component depend on its role, so that exchanging two components changes them.
        roles = np.where(samples.parts > SOLVENT, samples.parts, 0).astype(np.uint64)
        shell = samples.elements.astype(np.uint64) + (roles << 8)
        for column in samples.atom_types.T[:_HASHED_ATOM_TYPE_COUNT]:
            shell = _mix_bits(shell) + column.astype(np.uint64)
        shells = [_mix_bits(shell)]
        for _ in range(_RADIUS):
            shell = shells[-1].copy()
            np.add.at(shell, first, _mix_bits(shells[-1][second] + bond_types))
            np.add.at(shell, second, _mix_bits(shells[-1][first] + bond_types))
            shells.append(_mix_bits(shell))

        is_hashed = (samples.parts != SOLVENT) & (samples.elements != 1)
        # The high 32 bits of a key are the sample index, so one sort groups each sample's equal environments.
        keys = sample_indices[is_hashed].astype(np.uint64) << 32 | np.stack(shells)[:, is_hashed] >> 32
        keys = np.sort(keys.ravel())
        occurrences = (np.arange(len(keys)) - np.searchsorted(keys, keys)).astype(np.uint64)
        bits = _mix_bits(keys << 32 | occurrences) % BIT_COUNT
        sample_indices, bits = np.divmod(np.unique((keys >> 32) * BIT_COUNT + bits).astype(np.int64), BIT_COUNT)
        return cls(np.bincount(sample_indices, minlength=len(samples)).astype(np.int32), bits.astype(np.int16))


def _mix_bits(values: NDArray[Any]) -> NDArray[Any]:
    """Apply the finalizer of SplitMix64 to the unsigned 64-bit `values`."""
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> 31
