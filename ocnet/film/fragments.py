"""The bonded fragments of a periodic cell, joined across its faces."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from ocnet.arrays import Array, BoolArray, IntArray
from ocnet.chem.connectivity import get_covalent_radii_angstrom, is_bonded
from ocnet.chem.geometry import Geometry
from ocnet.errors import ItemError
from ocnet.film.elements import count_elements, format_formula
from ocnet.film.pairs import find_close_points

BOND_TOLERANCE_ANGSTROM = 0.4
_MIN_CONTACT_CUTOFF_ANGSTROM = 1.5
_MIN_BOND_ANGSTROM = 0.6
_VOXEL_ANGSTROM = 2.0
# A carbon with only two bonds is linear, so their unit vectors cancel. At 140° their sum has this length.
_MAX_DIVALENT_CARBON_RESULTANT = 2 * np.cos(np.radians(140) / 2)
# X-ray diffraction locates a hydrogen's electrons, about 0.1 Å short of its nucleus. These are neutron values.
_HYDROGEN_BOND_LENGTHS_ANGSTROM = {6: 1.083, 7: 1.009, 8: 0.983}


@dataclass(frozen=True, eq=False)
class Contacts:
    """The atom pairs that may be bonded or overlap, each in both orders."""

    first: IntArray
    second: IntArray
    shift: IntArray  # (pairs, 3) lattice vectors added to the second atom
    distances_angstrom: Array
    radius_sums_angstrom: Array
    is_bond: BoolArray  # Each hydrogen has at most one bond, to the nearest heavy atom.

    def label_fragments(self, atom_count: int) -> IntArray:
        """Return the index of the bonded fragment of each of the `atom_count` atoms."""
        return connected_components(self.build_adjacency(atom_count))[1]

    def build_adjacency(self, atom_count: int) -> coo_array:
        """Return the (`atom_count`, `atom_count`) adjacency matrix of the bonds."""
        bonds = self.first[self.is_bond], self.second[self.is_bond]
        return coo_array((np.ones(len(bonds[0])), bonds), shape=(atom_count,) * 2)


@dataclass(frozen=True, eq=False)
class Fragment:
    """Atoms that bonds connect: a molecule, unless one of the flags says otherwise."""

    geometry: Geometry
    occupancies: Array
    is_periodic: bool
    has_overlap: bool
    has_undercoordinated_carbon: bool

    @property
    def heavy_atom_count(self) -> int:
        return int((self.geometry.atomic_numbers > 1).sum())

    @property
    def formula(self) -> str:
        return format_formula(count_elements(self.geometry.atomic_numbers))


def validate_sparsity(positions_angstrom: Array, max_count: int) -> None:
    """Raise `ItemError` if over `max_count` of `positions_angstrom` share a 2 Å voxel, which bounds pair searches."""
    if np.unique(positions_angstrom // _VOXEL_ANGSTROM, axis=0, return_counts=True)[1].max() > max_count:
        raise ItemError("input", "many atoms overlap: check the units of the coordinates and of the cell")


def find_contacts(atoms: Geometry, cell_angstrom: Array) -> Contacts:
    """Return the pairs of `atoms` within bonding distance, under the periodicity of `cell_angstrom`."""
    radii = get_covalent_radii_angstrom(atoms.atomic_numbers)
    cutoff = max(2 * float(radii.max(initial=0)) + BOND_TOLERANCE_ANGSTROM, _MIN_CONTACT_CUTOFF_ANGSTROM)
    first, second, shift, distances = find_close_points(atoms.positions_angstrom, cell_angstrom, cutoff)
    is_distinct = (first != second) | shift.any(axis=1)
    first, second, shift, distances = (values[is_distinct] for values in (first, second, shift, distances))
    radius_sums = radii[first] + radii[second]
    is_hydrogen = atoms.atomic_numbers == 1
    is_bond = is_bonded(distances, radius_sums, tolerance_angstrom=BOND_TOLERANCE_ANGSTROM)
    is_bond &= ~(is_hydrogen[first] & is_hydrogen[second])
    shortest = np.full(len(atoms), np.inf)
    np.minimum.at(shortest, first[is_bond], distances[is_bond])
    for end in (first, second):
        is_bond &= ~is_hydrogen[end] | np.isclose(distances, shortest[end])
    return Contacts(first, second, shift, distances, radius_sums, is_bond)


def find_fragments(atoms: Geometry, cell_angstrom: Array, occupancies: Array | None = None) -> list[Fragment]:
    """Return the fragments of `atoms` in `cell_angstrom`, with their `occupancies` and neutron hydrogen distances."""
    contacts, numbers = find_contacts(atoms, cell_angstrom), atoms.atomic_numbers
    first, second, shift = (values[contacts.is_bond] for values in (contacts.first, contacts.second, contacts.shift))
    labels = contacts.label_fragments(len(atoms))
    adjacency = contacts.build_adjacency(len(atoms)).tocsr()
    bond_shifts = dict(zip(zip(first.tolist(), second.tolist(), strict=True), shift, strict=True))
    images = np.zeros((len(atoms), 3), dtype=int)
    for root in np.unique(labels, return_index=True)[1]:
        order, parents = breadth_first_order(adjacency, root)
        for atom in order[1:]:
            images[atom] = images[parents[atom]] + bond_shifts[parents[atom], atom]
    positions = atoms.positions_angstrom + images @ cell_angstrom

    bond_vectors = atoms.positions_angstrom[second] + shift @ cell_angstrom - atoms.positions_angstrom[first]
    lengths = np.linalg.norm(bond_vectors, axis=1, keepdims=True)
    resultants = np.zeros_like(positions)
    np.add.at(resultants, first, bond_vectors / lengths)
    is_bent = np.linalg.norm(resultants, axis=1) > _MAX_DIVALENT_CARBON_RESULTANT
    degrees, nitrogen_counts = (np.bincount(first, weights, len(atoms)) for weights in (None, numbers[second] == 7))
    is_terminal = (degrees == 1) & (nitrogen_counts == 0)  # An isocyanide's carbon is complete.
    is_undercoordinated = (numbers == 6) & (((degrees == 2) & is_bent) | is_terminal)

    target_lengths = np.array([_HYDROGEN_BOND_LENGTHS_ANGSTROM.get(number, 0.0) for number in numbers[first].tolist()])
    to_hydrogen = numbers[second] == 1
    positions[second[to_hydrogen]] += (bond_vectors * np.maximum(target_lengths[:, None] / lengths - 1, 0))[to_hydrogen]

    periodic_labels = set(labels[first[(images[second] != images[first] + shift).any(axis=1)]])
    overlapping_labels = set(labels[contacts.first[contacts.distances_angstrom < _MIN_BOND_ANGSTROM]])
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    return [
        Fragment(
            Geometry(numbers[indices], positions[indices]),
            np.ones(len(indices)) if occupancies is None else occupancies[indices],
            is_periodic=label in periodic_labels,
            has_overlap=label in overlapping_labels,
            has_undercoordinated_carbon=bool(is_undercoordinated[indices].any()),
        )
        for label, indices in enumerate(members)
    ]
