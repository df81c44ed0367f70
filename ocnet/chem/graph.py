"""The bond graph of a molecule as arrays. Iterating over RDKit's atoms costs more than what is computed from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from rdkit import Chem

from ocnet.arrays import Array, BoolArray, IntArray
from ocnet.chem.connectivity import list_neighbors
from ocnet.chem.metals import find_metals
from ocnet.chem.molecule import Molecule


@dataclass(frozen=True, eq=False)
class MolecularGraph:
    """All atoms of a molecule, or its heavy atoms only, in the order of `Molecule.graph`."""

    structure: Chem.Mol  # with explicit hydrogens; shared with the molecule
    elements: list[int]  # atomic numbers
    charges: list[int]
    hydrogen_counts: IntArray  # (atoms,) bonded hydrogens that are not atoms of this graph
    valence_orders: Array  # (atoms, atoms); row i is each bond's contribution to the valence of i: 0 for a dative donor

    @classmethod
    def from_molecule(cls, molecule: Molecule, *, include_hydrogens: bool = True) -> Self:
        """Build the graph of `molecule`. Without `include_hydrogens`, hydrogens are only counted."""
        structure = molecule.graph
        atom_count = structure.GetNumAtoms() if include_hydrogens else molecule.heavy_atom_count
        atoms = [structure.GetAtomWithIdx(index) for index in range(atom_count)]
        orders = Chem.GetAdjacencyMatrix(structure, useBO=True)
        return cls(
            structure,
            elements=[atom.GetAtomicNum() for atom in atoms],
            charges=[atom.GetFormalCharge() for atom in atoms],
            hydrogen_counts=np.count_nonzero(orders[:atom_count, atom_count:], axis=1),
            valence_orders=orders[:atom_count, :atom_count],
        )

    def __len__(self) -> int:
        return len(self.elements)

    @cached_property
    def bond_orders(self) -> Array:
        """(atoms, atoms) symmetric orders as drawn: 1.5 for aromatic, 1 for dative, 0 for no bond."""
        return np.maximum(self.valence_orders, self.valence_orders.T)

    @cached_property
    def adjacency(self) -> BoolArray:
        """(atoms, atoms)"""
        return self.bond_orders > 0

    @cached_property
    def neighbors(self) -> list[list[int]]:
        """Each atom's neighbors, in ascending order."""
        return list_neighbors(self.adjacency)

    @cached_property
    def bonds(self) -> IntArray:
        """(bonds, 2), with the lower index first."""
        return np.argwhere(np.triu(self.adjacency))

    @cached_property
    def metals(self) -> frozenset[int]:
        """Indices of the coordination centers."""
        return frozenset(find_metals(self.structure))

    @cached_property
    def covalent_rings(self) -> tuple[tuple[int, ...], ...]:
        """The smallest rings that contain no dative bond."""
        return self.structure.GetRingInfo().AtomRings()

    @cached_property
    def rings(self) -> tuple[tuple[int, ...], ...]:
        """The smallest rings, chelate rings included."""
        if not self.metals:
            return self.covalent_rings
        return tuple(map(tuple, Chem.GetSymmSSSR(Chem.Mol(self.structure), includeDativeBonds=True)))

    @cached_property
    def ring_size_by_bond(self) -> dict[tuple[int, int], int]:
        """The size of the smallest ring through each ring bond, keyed by both orders of its atoms."""
        sizes = {}
        for ring in sorted(self.rings, key=len, reverse=True):
            for atom, neighbor in zip(ring, ring[1:] + ring[:1], strict=True):
                sizes[atom, neighbor] = sizes[neighbor, atom] = len(ring)
        return sizes

    @cached_property
    def pi_bond_counts(self) -> list[float]:
        """π bonds at each atom, as drawn. An aromatic bond counts as 0.5."""
        return (self.bond_orders.sum(axis=1) - np.count_nonzero(self.bond_orders, axis=1)).tolist()

    @cached_property
    def linear_atoms(self) -> frozenset[int]:
        """Atoms in triple bonds or between cumulated double bonds."""
        candidates = (atom for atom, count in enumerate(self.pi_bond_counts) if count >= 2)
        return frozenset(atom for atom in candidates if self.elements[atom] < 10 and len(self.neighbors[atom]) < 3)

    def compute_bond_distances(self, start: int, allowed_atoms: set[int]) -> dict[int, int]:
        """Return the bond count from `start` to each atom reachable through `allowed_atoms`, nearest first."""
        distances, queue = {start: 0}, [start]
        for atom in queue:
            for neighbor in self.neighbors[atom]:
                if neighbor in allowed_atoms and neighbor not in distances:
                    distances[neighbor] = distances[atom] + 1
                    queue.append(neighbor)
        return distances
