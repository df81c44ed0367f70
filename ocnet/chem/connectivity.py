"""Bonds from interatomic distances, and the angles and dihedrals that bonds define."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from rdkit import Chem

from ocnet.arrays import Array, BoolArray, IntArray
from ocnet.chem.geometry import Geometry

_COVALENT_RADII_ANGSTROM = np.array([Chem.GetPeriodicTable().GetRcovalent(number) for number in range(119)])


def get_covalent_radii_angstrom(atomic_numbers: IntArray) -> Array:
    """Return RDKit's single-bond covalent radius for each of `atomic_numbers`."""
    return _COVALENT_RADII_ANGSTROM[atomic_numbers]


def compute_distance_matrix(positions_angstrom: Array) -> Array:
    """Return the (atoms, atoms) distances in Å between `positions_angstrom`."""
    return np.linalg.norm(positions_angstrom[:, None] - positions_angstrom, axis=-1)


def is_bonded(
    distances_angstrom: Array, radius_sums_angstrom: Array, *, scale: float = 1.0, tolerance_angstrom: float = 0.0
) -> BoolArray:
    """Return elementwise whether 0 < `distances_angstrom` < `scale` · `radius_sums_angstrom` + `tolerance_angstrom`."""
    return (distances_angstrom > 0) & (distances_angstrom < scale * radius_sums_angstrom + tolerance_angstrom)


def find_bonds(geometry: Geometry, *, scale: float = 1.0, tolerance_angstrom: float = 0.0) -> BoolArray:
    """Return the (atoms, atoms) adjacency matrix of `geometry`; `scale` and `tolerance_angstrom` as in `is_bonded`."""
    radii = get_covalent_radii_angstrom(geometry.atomic_numbers)
    distances = compute_distance_matrix(geometry.positions_angstrom)
    return is_bonded(distances, radii[:, None] + radii, scale=scale, tolerance_angstrom=tolerance_angstrom)


def list_neighbors(bonded: BoolArray) -> list[list[int]]:
    """Return each atom's neighbors, in ascending order, from the adjacency matrix `bonded`."""
    neighbors: list[list[int]] = [[] for _ in range(len(bonded))]
    for atom, neighbor in np.argwhere(bonded).tolist():
        neighbors[atom].append(neighbor)
    return neighbors


def enumerate_angles(neighbors: Sequence[Sequence[int]]) -> IntArray:
    """Return the (angles, 3) atoms of every angle that the lists `neighbors` define, with the vertex in the middle."""
    angles = [(a, vertex, c) for vertex, adjacent in enumerate(neighbors) for a, c in combinations(adjacent, 2)]
    return np.array(angles, dtype=int).reshape(-1, 3)


def enumerate_dihedrals(
    first_neighbors: Sequence[int], first: int, second: int, second_neighbors: Sequence[int]
) -> list[tuple[int, int, int, int]]:
    """Return every (a, `first`, `second`, d) of four distinct atoms: a in `first_neighbors`, d in `second_neighbors`.

    `first` and `second` are the ends of a bond or of a linear chain.
    """
    return [
        (a, first, second, d) for a in first_neighbors if a != second for d in second_neighbors if d not in (first, a)
    ]
