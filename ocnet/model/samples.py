"""The network's inputs: molecules, solutions or dimers, packed in flat arrays. Imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

from ocnet.arrays import Array, IntArray

# The values of `parts`. A dimer's partner is in the molecule's coordinate frame; a solvent has its own frame.
# Values above SOLVENT are further components, such as an acceptor or a host, each with its own frame.
MOLECULE, PARTNER, SOLVENT = 0, 1, 2
BOND_TYPE_COUNT = 8
ATOM_FIELDS = ("elements", "parts", "positions_angstrom", "atom_types", "atom_values")
BOND_FIELDS = ("bonds", "bond_types")
SAMPLE_FIELDS = ("molecule_values", "features")
# The name under which `Samples.to_bytes` stores each field.
_STORED_NAMES = {
    "atom_counts": "atom_counts",
    "bond_counts": "bond_counts",
    "elements": "elements",
    "parts": "parts",
    "positions_angstrom": "positions_angstrom",
    "atom_types": "atom_types",
    "atom_values": "atom_values",
    "bonds": "bonds",
    "bond_types": "bond_types",
    "molecule_values": "molecule_values",
    "features": "features",
}


@dataclass(frozen=True, eq=False)
class Samples:
    """Any number of inputs. NaN marks a missing number, and an unused input has no columns.

    Positions, `atom_values` and `molecule_values` are the *computed* inputs: they require a conformer or a quantum
    calculation. A network can be trained to predict without them. The caller decides whether to include hydrogens.
    """

    atom_counts: IntArray  # (samples,)
    bond_counts: IntArray  # (samples,)
    elements: IntArray  # (atoms,) atomic numbers
    parts: IntArray  # (atoms,)
    positions_angstrom: Array  # (atoms, 3)
    atom_types: IntArray  # (atoms, columns) categories, such as hybridization or hydrogen count
    atom_values: Array  # (atoms, columns) such as charges and orbital weights
    bonds: IntArray  # (bonds, 2) atom indices within the sample, each bond once
    bond_types: IntArray  # (bonds,) below BOND_TYPES
    molecule_values: Array  # (samples, columns) such as orbital energies
    features: Array  # (samples, columns) expert features and users' columns, which are never masked

    @classmethod
    def one(
        cls,
        elements: ArrayLike,
        positions_angstrom: ArrayLike | None = None,
        *,
        parts: ArrayLike = MOLECULE,
        atom_types: ArrayLike = (),
        atom_values: ArrayLike = (),
        bonds: ArrayLike = (),
        bond_types: ArrayLike = 0,
        molecule_values: ArrayLike = (),
        features: ArrayLike = (),
    ) -> Self:
        """Return a single sample. Each argument is the field of that name, and is cast to its storage dtype."""
        atom_count = np.size(elements)
        pairs = np.asarray(bonds, np.int16).reshape(-1, 2)
        positions = (
            np.full((atom_count, 3), np.nan) if positions_angstrom is None else np.asarray(positions_angstrom, float)
        )
        return cls(
            atom_counts=np.array([atom_count], np.int32),
            bond_counts=np.array([len(pairs)], np.int32),
            elements=np.asarray(elements, np.int8),
            parts=np.full(atom_count, parts, np.int8),
            # Centered before the cast, so that float32 loses no precision far from the origin.
            positions_angstrom=(positions - positions.mean(axis=0)).astype(np.float32),
            atom_types=np.asarray(atom_types, np.int8).reshape(atom_count, -1),
            atom_values=np.asarray(atom_values, np.float16).reshape(atom_count, -1),
            bonds=pairs,
            bond_types=np.full(len(pairs), bond_types, np.int8),
            molecule_values=np.asarray(molecule_values, np.float32).reshape(1, -1),
            features=np.asarray(features, np.float32).reshape(1, -1),
        )

    @classmethod
    def concatenate(cls, pieces: Sequence[Self]) -> Self:
        """Return the samples of all `pieces`, in order."""
        return cls(**{f.name: np.concatenate([getattr(piece, f.name) for piece in pieces]) for f in fields(cls)})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Return the samples that `to_bytes` serialized into `data`."""
        arrays = safetensors.numpy.load(data)
        return cls(**{field: arrays[stored] for field, stored in _STORED_NAMES.items()})

    def to_bytes(self) -> bytes:
        """Serialize the arrays in the safetensors format."""
        arrays = {stored: np.ascontiguousarray(getattr(self, field)) for field, stored in _STORED_NAMES.items()}
        return safetensors.numpy.save(arrays)

    def __len__(self) -> int:
        return len(self.atom_counts)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        """Return the samples selected by `rows`: indices, which may repeat, a mask or a slice."""
        atoms, bonds = _get_packed_indices(self.atom_counts, rows), _get_packed_indices(self.bond_counts, rows)
        indices = dict.fromkeys(ATOM_FIELDS, atoms) | dict.fromkeys(BOND_FIELDS, bonds)
        return type(self)(**{name: array[indices.get(name, rows)] for name, array in vars(self).items()})

    def append_solvents(self, solvents: Self, solvent_indices: IntArray, part: int = SOLVENT) -> Self:
        """Return sample i with `solvents[solvent_indices[i]]` as the block `part` (equations 3, 4); -1 adds none."""
        has_solvent = solvent_indices >= 0
        added = solvents.take(solvent_indices[has_solvent])
        added = replace(
            added,
            parts=np.full_like(added.parts, part),
            bonds=added.bonds + np.repeat(self.atom_counts[has_solvent], added.bond_counts).astype(np.int16)[:, None],
        )
        sample_indices = np.concatenate([np.arange(len(self)), np.flatnonzero(has_solvent)])
        joined: dict[str, np.ndarray] = {}
        for counts_field, names in (("atom_counts", ATOM_FIELDS), ("bond_counts", BOND_FIELDS)):
            item_samples = np.repeat(
                sample_indices, np.concatenate([getattr(self, counts_field), getattr(added, counts_field)])
            )
            order = np.argsort(item_samples, kind="stable")
            joined[counts_field] = np.bincount(item_samples, minlength=len(self)).astype(np.int32)
            joined |= {name: np.concatenate([getattr(self, name), getattr(added, name)])[order] for name in names}
        return replace(self, **joined)

    def without_computed(self) -> Self:
        """Return a copy whose computed inputs are NaN."""
        computed = ("positions_angstrom", "atom_values", "molecule_values")
        return replace(self, **{name: np.full_like(getattr(self, name), np.nan) for name in computed})


def _get_packed_indices(counts: IntArray, rows: NDArray[Any] | slice) -> IntArray:
    """Return the indices of the items of `rows` in a packed array that has `counts` items for each sample."""
    offsets, selected_counts = (np.cumsum(counts) - counts)[rows], counts[rows]
    return np.repeat(offsets - (np.cumsum(selected_counts) - selected_counts), selected_counts) + np.arange(
        selected_counts.sum()
    )
