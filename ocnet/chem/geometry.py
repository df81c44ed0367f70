"""Atomic numbers and Cartesian coordinates."""

from dataclasses import dataclass, replace
from typing import Self

from ocnet.arrays import Array, IntArray


@dataclass(frozen=True, eq=False)
class Geometry:
    """All atoms, hydrogens included. The geometry of a molecule follows the atom order of `Molecule.graph`."""

    atomic_numbers: IntArray  # (atoms,)
    positions_angstrom: Array  # (atoms, 3)
    charge: int = 0

    def __len__(self) -> int:
        return len(self.atomic_numbers)

    def with_positions(self, positions_angstrom: Array) -> Self:
        """Return a copy with the same atoms and charge at `positions_angstrom`."""
        return replace(self, positions_angstrom=positions_angstrom)
