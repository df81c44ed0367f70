"""Whole molecules in a periodic cell: an amorphous film, or a crystal's unit cell."""

from __future__ import annotations  # The GPU check imports this module on machines with an older Python.

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from ocnet.arrays import Array, IntArray
from ocnet.chem.geometry import Geometry
from ocnet.units import G_CM3_PER_DALTON_ANGSTROM3

if TYPE_CHECKING:
    from ocnet.chem.molecule import Molecule


@dataclass(frozen=True, eq=False)
class Species:
    """One kind of molecule. Its atoms follow the order of `Molecule.graph`."""

    smiles: str
    atomic_numbers: IntArray  # (atoms,)
    masses_dalton: Array  # (atoms,)
    charges_e: Array  # (atoms,) the force field's partial charges

    @classmethod
    def from_molecule(cls, molecule: Molecule, charges_e: Array) -> Self:
        """Create the species of `molecule`, with the partial charges `charges_e`."""
        numbers, masses = zip(*((a.GetAtomicNum(), a.GetMass()) for a in molecule.graph.GetAtoms()), strict=True)
        return cls(molecule.smiles, np.array(numbers), np.array(masses), charges_e)

    def __len__(self) -> int:
        return len(self.atomic_numbers)


@dataclass(frozen=True, eq=False)
class Film:
    """A periodic system. Molecules are not split at the cell's faces, so some atoms lie outside it."""

    species: tuple[Species, ...]
    species_index: IntArray  # (molecules,) into `species`
    positions_angstrom: Array  # (atoms, 3), grouped by molecule
    cell_angstrom: Array  # (3, 3), one lattice vector in each row
    is_crystalline: bool = False

    def __len__(self) -> int:
        return len(self.species_index)

    def get_species(self, molecule_index: int) -> Species:
        """Return the species of the molecule at `molecule_index`."""
        return self.species[self.species_index[molecule_index]]

    def get_geometry(self, molecule_index: int, shift: IntArray | tuple[int, int, int] = (0, 0, 0)) -> Geometry:
        """Return the molecule at `molecule_index`, translated by `shift` lattice vectors."""
        positions = self.positions_angstrom[self.atom_offsets[molecule_index] : self.atom_offsets[molecule_index + 1]]
        translation = np.asarray(shift) @ self.cell_angstrom
        return Geometry(self.get_species(molecule_index).atomic_numbers, positions + translation)

    def dimer(self, first: int, second: int, shift: IntArray | tuple[int, int, int]) -> tuple[Geometry, Geometry]:
        """Return molecule `first`, and molecule `second` translated by `shift` lattice vectors."""
        return self.get_geometry(first), self.get_geometry(second, shift)

    @cached_property
    def atom_offsets(self) -> IntArray:
        """(molecules + 1,): molecule i has the atoms from `atom_offsets[i]` up to `atom_offsets[i + 1]`."""
        return np.cumsum([0, *(len(self.species[index]) for index in self.species_index)])

    @cached_property
    def atom_molecule_indices(self) -> IntArray:
        """(atoms,) index of each atom's molecule."""
        return np.repeat(np.arange(len(self)), np.diff(self.atom_offsets))

    @cached_property
    def atomic_numbers(self) -> IntArray:
        return np.concatenate([self.species[index].atomic_numbers for index in self.species_index])

    @cached_property
    def masses_dalton(self) -> Array:
        return np.concatenate([self.species[index].masses_dalton for index in self.species_index])

    @cached_property
    def charges_e(self) -> Array:
        return np.concatenate([self.species[index].charges_e for index in self.species_index])

    @cached_property
    def centers_angstrom(self) -> Array:
        """(molecules, 3) centers of mass."""
        masses, starts = self.masses_dalton[:, None], self.atom_offsets[:-1]
        return np.add.reduceat(masses * self.positions_angstrom, starts) / np.add.reduceat(masses, starts)

    @property
    def volume_angstrom3(self) -> float:
        return float(abs(np.linalg.det(self.cell_angstrom)))

    @property
    def density_g_cm3(self) -> float:
        return G_CM3_PER_DALTON_ANGSTROM3 * float(self.masses_dalton.sum()) / self.volume_angstrom3

    def with_centers(self, centers_angstrom: Array) -> Self:
        """Return the film with each molecule translated rigidly to its center of mass in `centers_angstrom`."""
        translations = centers_angstrom - self.centers_angstrom
        return replace(self, positions_angstrom=self.positions_angstrom + translations[self.atom_molecule_indices])

    def wrap_into_cell(self) -> Self:
        """Return the equivalent film with every center of mass inside the cell."""
        fractional_centers = self.centers_angstrom @ np.linalg.inv(self.cell_angstrom)
        return self.with_centers(fractional_centers % 1 @ self.cell_angstrom)
