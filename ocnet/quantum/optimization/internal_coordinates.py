"""Redundant internal coordinates, in which the energy is much closer to quadratic than in Cartesian coordinates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ocnet.arrays import Array, BoolArray, IntArray
from ocnet.chem.connectivity import (
    compute_distance_matrix,
    enumerate_angles,
    enumerate_dihedrals,
    find_bonds,
    get_covalent_radii_angstrom,
    list_neighbors,
)
from ocnet.chem.geometry import Geometry

BOND_SCALE = 1.25  # times the sum of covalent radii
DECAY_PER_ANGSTROM = 1.6
_MAX_CONTACT_ANGSTROM = 4.5
_MIN_STEP_SIZE = 1e-9  # Applies when every bond is stretched beyond `BOND_SCALE`, as in a dissociating anion.
_LINEAR_COSINE = np.cos(np.radians(160))
_SINGULAR_COSINE = np.cos(np.radians(172))


def compute_exponential_distance(lengths_angstrom: Array) -> Array:
    """Return exp(−βr) for r in `lengths_angstrom`. A Morse bond and Pauli repulsion are both quadratic in it."""
    return np.exp(-DECAY_PER_ANGSTROM * lengths_angstrom)


def compute_covalent_lengths(atomic_numbers: IntArray) -> Array:
    """Return the sum of the covalent radii, in Å, of each pair of `atomic_numbers`."""
    radii = get_covalent_radii_angstrom(atomic_numbers)
    return radii[:, None] + radii


@dataclass(frozen=True, eq=False)
class InternalCoordinates:
    """The atom indices of each type of coordinate. Values and derivatives follow the order of the fields."""

    bonded: BoolArray  # (atoms, atoms)
    pairs: IntArray  # (n, 2) bonds and close contacts, as exponential distances
    angles: IntArray  # (n, 3)
    linear_angles: IntArray  # (n, 3) angles near 180°, each as the three components of the sum of its unit bond vectors
    torsions: IntArray  # (n, 4)
    impropers: IntArray  # (n, 4) out-of-plane torsions of the first atom and its three neighbors

    @classmethod
    def from_geometry(cls, geometry: Geometry) -> Self:
        """Build the coordinates from the bonds and close contacts of `geometry`."""
        positions = geometry.positions_angstrom
        bonded = find_bonds(geometry, scale=BOND_SCALE)
        neighbors = list_neighbors(bonded)
        bends = enumerate_angles(neighbors)
        is_linear = _compute_cosines(positions, bends) < _LINEAR_COSINE
        opposite = {(i, j): k for bend in bends[is_linear].tolist() for i, j, k in (bend, bend[::-1])}

        def find_chain_end(i: int, j: int) -> tuple[int, list[int]]:
            """Follow i → j along a linear chain; return its last atom and that atom's other neighbors."""
            for _ in neighbors:
                if len(neighbors[j]) == 2 and (i, j) in opposite:
                    i, j = j, opposite[i, j]
                else:
                    break
            return j, [k for k in neighbors[j] if k not in (i, opposite.get((i, j)))]

        torsions = {}
        for first, second in np.argwhere(np.triu(bonded)).tolist():
            (j, left), (k, right) = sorted((find_chain_end(second, first), find_chain_end(first, second)))
            torsions[j, k] = enumerate_dihedrals(left, j, k, right)
        t_shaped = set(bends[is_linear, 1].tolist())
        impropers = [
            (j, *np.roll(adjacent, shift))
            for j, adjacent in enumerate(neighbors)
            if len(adjacent) == 3 and j not in t_shaped
            for shift in range(3)
        ]
        return cls(
            bonded,
            np.argwhere(np.triu(compute_distance_matrix(positions) < _MAX_CONTACT_ANGSTROM, 1)),
            bends[~is_linear],
            bends[is_linear],
            _to_index_array([torsion for axis in torsions.values() for torsion in axis], 4),
            _to_index_array(impropers, 4),
        )

    @property
    def contact_indices(self) -> IntArray:
        """The indices in q of the nonbonded pairs."""
        return np.flatnonzero(~self.bonded[*self.pairs.T])

    @property
    def torsion_slice(self) -> slice:
        """The range in q of the proper torsions."""
        start = len(self.pairs) + len(self.angles) + self.linear_angles.size
        return slice(start, start + len(self.torsions))

    def is_valid_at(self, positions: Array) -> bool:
        """Return whether every angle at `positions` is far enough from 180° for it and its torsions to be defined."""
        return bool(np.all(_compute_cosines(positions, self.angles) > _SINGULAR_COSINE))

    def evaluate(self, positions: Array) -> tuple[Array, sparse.csr_array]:
        """Return the coordinates q and the Wilson matrix B = ∂q/∂x at `positions`, in Å."""
        evaluators = (_evaluate_pairs, _evaluate_angles, _evaluate_linear_angles, _evaluate_torsions)
        parts = [
            evaluate_type(positions.T[:, atoms.T])
            for evaluate_type, atoms in zip(evaluators, self._atom_indices, strict=True)
        ]
        values = np.concatenate([value for value, _ in parts])
        derivatives = np.concatenate([np.array(derivative).transpose(2, 0, 1).ravel() for _, derivative in parts])
        return values, sparse.csr_array((derivatives, *self._sparsity_pattern), shape=(len(values), positions.size))

    def compute_difference(self, values: Array, origin: Array) -> Array:
        """Return `values` − `origin`, with torsions wrapped to [−π, π]."""
        change = values - origin
        torsion_change = change[self.torsion_slice.start :]
        torsion_change -= 2 * np.pi * np.round(torsion_change / (2 * np.pi))
        return change

    def compute_step_size(self, values: Array, step: Array) -> float:
        """Return the largest change in `step` from `values`: of an angle in radians, or of a bond in units of 0.5 Å."""
        bonds = np.flatnonzero(self.bonded[*self.pairs.T])
        stretches = 2 * step[bonds] / (DECAY_PER_ANGSTROM * values[bonds])
        return float(np.abs(np.concatenate([stretches, step[len(self.pairs) :]])).max(initial=_MIN_STEP_SIZE))

    @cached_property
    def _atom_indices(self) -> list[IntArray]:
        return [
            self.pairs,
            self.angles,
            np.repeat(self.linear_angles, 3, axis=0),
            np.vstack([self.torsions, self.impropers]),
        ]

    @cached_property
    def _sparsity_pattern(self) -> tuple[IntArray, IntArray]:
        columns = np.concatenate([(3 * atoms[..., None] + np.arange(3)).ravel() for atoms in self._atom_indices])
        lengths = np.concatenate([np.full(len(atoms), 3 * atoms.shape[1]) for atoms in self._atom_indices])
        return columns.astype(np.int32), np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)


def _to_index_array(rows: list, width: int) -> IntArray:
    return np.array(rows, dtype=int).reshape(-1, width)


def _compute_cosines(positions: Array, bends: IntArray) -> Array:
    first, _, second, _ = _compute_bond_vectors(positions.T[:, bends.T])
    return _compute_dot(first, second)


# Below, `x` has shape (xyz, atoms of a coordinate, coordinates). Each evaluator returns the values and their
# derivatives with respect to each atom.


def _evaluate_pairs(x: Array) -> tuple[Array, list[Array]]:
    offset = x[:, 1] - x[:, 0]
    length = np.sqrt(_compute_dot(offset, offset))
    value = compute_exponential_distance(length)
    derivative = offset * (DECAY_PER_ANGSTROM * value / length)
    return value, [derivative, -derivative]


def _evaluate_angles(x: Array) -> tuple[Array, list[Array]]:
    u, u_length, v, v_length = _compute_bond_vectors(x)
    cosine = _compute_dot(u, v)
    sine = np.sqrt(np.maximum(1 - cosine**2, 1e-12))
    first, last = (cosine * u - v) / (u_length * sine), (cosine * v - u) / (v_length * sine)
    return np.arctan2(sine, cosine), [first, -first - last, last]


def _evaluate_linear_angles(x: Array) -> tuple[Array, list[Array]]:
    u, u_length, v, v_length = _compute_bond_vectors(x)
    axis = np.tile(np.eye(3), x.shape[2] // 3)
    first, last = (axis - u * _compute_dot(u, axis)) / u_length, (axis - v * _compute_dot(v, axis)) / v_length
    return _compute_dot(u + v, axis), [first, -first - last, last]


def _evaluate_torsions(x: Array) -> tuple[Array, list[Array]]:
    """Return the signed angle between the planes of the first three and the last three atoms."""
    before, axis, after = x[:, 1] - x[:, 0], x[:, 2] - x[:, 1], x[:, 3] - x[:, 2]
    first_normal, second_normal = _compute_cross(before, axis), _compute_cross(axis, after)
    squared = _compute_dot(axis, axis)
    length = np.sqrt(squared)
    first, last = (
        -first_normal * (length / _compute_dot(first_normal, first_normal)),
        second_normal * (length / _compute_dot(second_normal, second_normal)),
    )
    axial_term = (last * _compute_dot(after, axis) - first * _compute_dot(before, axis)) / squared
    return np.arctan2(length * _compute_dot(before, second_normal), _compute_dot(first_normal, second_normal)), [
        first,
        axial_term - first,
        -axial_term - last,
        last,
    ]


def _compute_bond_vectors(x: Array) -> tuple[Array, Array, Array, Array]:
    u, v = x[:, 0] - x[:, 1], x[:, 2] - x[:, 1]
    u_length, v_length = np.sqrt(_compute_dot(u, u)), np.sqrt(_compute_dot(v, v))
    return u / u_length, u_length, v / v_length, v_length


def _compute_dot(a: Array, b: Array) -> Array:
    return np.einsum("xn,xn->n", a, b)


def _compute_cross(a: Array, b: Array) -> Array:
    return np.array([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])
