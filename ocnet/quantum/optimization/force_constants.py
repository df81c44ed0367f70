"""A model Hessian: one force constant for each internal coordinate, from distances and GFN2 bond orders.

Each constant is exp(weights · features); `scripts/fit_force_constants.py` fits the weights to exact GFN2 Hessians. They
affect the rate of convergence, not the position of the minimum.
"""

import numpy as np

from ocnet.arrays import Array, IntArray
from ocnet.quantum.engines.gfn2 import SinglePoint
from ocnet.quantum.optimization.internal_coordinates import (
    DECAY_PER_ANGSTROM,
    InternalCoordinates,
    compute_covalent_lengths,
    compute_distance_matrix,
    compute_exponential_distance,
)

WEIGHTS = {
    "pair": [3.01, -2.46, -1.76, 0.7, -0.24, 1.16, -0.02, -2.53, -3.39, -3.59, 0.87, 0.56, -0.05],
    "angle": [0.54, -0.6, 0.8, -1.5, 0.49, 0.78, -0.23],
    "linear_angle": [0.42],
    "torsion": [-4.34, 2.59, -0.15, -0.91, -0.11, 1.81, -0.45, 1.08, -2.99, 0.13],
    "improper": [-1.39, -1.92, 1.2, -0.47],
}


def compute_force_constants(coordinates: InternalCoordinates, point: SinglePoint) -> Array:
    """Return ∂²E/∂q² in eV for each of `coordinates` at `point`, with lengths in Å and angles in radians."""
    constants = np.exp(
        np.concatenate(
            [WEIGHTS[kind] @ rows for kind, rows in compute_force_constant_features(coordinates, point).items()]
        )
    )
    lengths = compute_distance_matrix(point.geometry.positions_angstrom)[*coordinates.pairs.T]
    constants[: len(lengths)] /= (DECAY_PER_ANGSTROM * compute_exponential_distance(lengths)) ** 2
    return constants


def compute_force_constant_features(coordinates: InternalCoordinates, point: SinglePoint) -> dict[str, Array]:
    """Return a (features, coordinates) array for each type of `coordinates` at `point`, keyed as `WEIGHTS`."""
    numbers = point.geometry.atomic_numbers
    distance, covalent = compute_distance_matrix(point.geometry.positions_angstrom), compute_covalent_lengths(numbers)
    order = np.clip(point.bond_orders, 0.3, 3)
    one_bond = coordinates.bonded.astype(float)
    two_bonds = one_bond @ one_bond
    three_bonds = two_bonds @ one_bond
    electronegative = np.isin(numbers, (7, 8, 9))
    polar = np.where(numbers == 1, one_bond @ electronegative > 0, electronegative)
    valence = one_bond.sum(axis=1)

    def count_hydrogens(atoms: IntArray) -> Array:
        return np.sum(numbers[atoms] == 1, axis=1)

    def build_pair_features(i: IntArray, j: IntArray) -> list:
        r, hydrogen_count = distance[i, j], count_hydrogens(coordinates.pairs)
        bond = coordinates.bonded[i, j]
        across_angle = ~bond & (two_bonds[i, j] > 0)
        contact = ~bond & ~across_angle
        excess_length = r - covalent[i, j]
        return [
            *bond * _stack_rows(1, np.log(r / 1.4), excess_length, np.log(order[i, j]), hydrogen_count),
            *across_angle * _stack_rows(1, hydrogen_count, excess_length - 1),
            *contact
            * _stack_rows(
                1,
                np.maximum(excess_length, 0.8) - 1.6,
                hydrogen_count,
                three_bonds[i, j] > 0,
                hydrogen_count * polar[i] * polar[j],
            ),
        ]

    def build_angle_features(i: IntArray, j: IntArray, k: IntArray) -> list:
        arms = [np.log(order[i, j] * order[j, k]), np.log(distance[i, j] * distance[j, k] / 2)]
        return [1, count_hydrogens(coordinates.angles), *arms, valence[j] == 2, valence[j] == 4, valence[j] > 4]

    def build_torsion_features(i: IntArray, j: IntArray, k: IntArray, m: IntArray) -> list:
        axis = j * len(numbers) + k
        closes_ring = one_bond[i, m] + two_bonds[i, m] + three_bonds[i, m] > 1
        in_ring = np.bincount(axis, closes_ring)[axis] > 0
        pi_order = np.clip(order[j, k] - 1, 0, 1)
        trigonal = np.maximum(valence[j], valence[k]) < 4
        counts = np.log(np.bincount(axis)[axis] / 4)
        hydrogen_count = count_hydrogens(coordinates.torsions)
        return [
            1,
            pi_order,
            pi_order**2,
            counts,
            hydrogen_count,
            trigonal,
            in_ring,
            in_ring & trigonal,
            one_bond[j, k] == 0,
            ~in_ring & (polar[j] | polar[k]),
        ]

    def build_improper_features(j: IntArray, *neighbors: IntArray) -> list:
        pi_order = sum(order[j, k] for k in neighbors) - 3
        return [1, numbers[j] > 6, pi_order, count_hydrogens(coordinates.impropers)]

    return {
        "pair": _stack_rows(*build_pair_features(*coordinates.pairs.T)),
        "angle": _stack_rows(*build_angle_features(*coordinates.angles.T)),
        "linear_angle": np.ones((1, coordinates.linear_angles.size)),
        "torsion": _stack_rows(*build_torsion_features(*coordinates.torsions.T)),
        "improper": _stack_rows(*build_improper_features(*coordinates.impropers.T)),
    }


def _stack_rows(*values: Array | float) -> Array:
    return np.array(np.broadcast_arrays(*values), dtype=float)
