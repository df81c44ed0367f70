"""Neighbor pairs in a periodic cell of any shape and size."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ocnet.arrays import Array, IntArray
from ocnet.film.settings import CONTACT_RULE, PairRule
from ocnet.film.state import Film


@dataclass(frozen=True, eq=False)
class NeighborPairs:
    """Each pair once: molecule `first`, and molecule `second` translated by `shift` lattice vectors; first ≤ second."""

    first: IntArray  # (pairs,)
    second: IntArray  # (pairs,)
    shift: IntArray  # (pairs, 3)
    distance_angstrom: Array  # (pairs,) as the rule measures it

    def __len__(self) -> int:
        return len(self.first)


def find_neighbor_pairs(film: Film, rule: PairRule = CONTACT_RULE) -> NeighborPairs:
    """Return the pairs of `film` that satisfy `rule`, sorted by first, second and shift.

    In a large cell these are the minimum images. In a small one, such as a crystal's, a molecule can also be a
    neighbor of several images of another, or of itself, and each of those is a pair.
    """
    if rule.distance == "closest_atom":
        points, molecule_indices = film.positions_angstrom, film.atom_molecule_indices
    else:
        points, molecule_indices = film.centers_angstrom, np.arange(len(film))
    first_point, second_point, shift, distance = find_close_points(points, film.cell_angstrom, rule.cutoff_angstrom)
    first, second = molecule_indices[first_point], molecule_indices[second_point]
    # A molecule and its own image occur twice, with opposite shifts: keep the lexicographically positive one.
    is_canonical = (first < second) | ((first == second) & (np.sign(shift) @ (4, 2, 1) > 0))
    keys, distance = np.column_stack([first, second, shift])[is_canonical], distance[is_canonical]
    order = np.lexsort([distance, *keys.T[::-1]])
    closest = order[np.diff(keys[order], axis=0, prepend=-1).any(axis=1)]
    return NeighborPairs(keys[closest, 0], keys[closest, 1], keys[closest, 2:], distance[closest])


def find_close_points(points: Array, cell: Array, cutoff: float) -> tuple[IntArray, IntArray, IntArray, Array]:
    """Return all (i, j, shift, distance) with |`points`[j] + shift·`cell` − `points`[i]| ≤ `cutoff`.

    Each pair occurs in both orders, and i = j is included.
    """
    inverse_cell = np.linalg.inv(cell)
    fractional = points @ inverse_cell
    cell_indices = np.floor(fractional).astype(int)
    fractional -= cell_indices
    margin = cutoff * np.linalg.norm(inverse_cell, axis=0)
    translations = np.array(list(itertools.product(*(range(-n, n + 1) for n in np.ceil(margin).astype(int)))))
    images = fractional + translations[:, None]
    image_translation, image_point = np.nonzero((np.abs(images - 0.5) <= 0.5 + margin).all(axis=2))
    matches = KDTree(fractional @ cell).sparse_distance_matrix(
        KDTree(images[image_translation, image_point] @ cell), cutoff, output_type="ndarray"
    )
    first, second = matches["i"], image_point[matches["j"]]
    shift = translations[image_translation[matches["j"]]] + cell_indices[first] - cell_indices[second]
    return first, second, shift, matches["v"]
