"""Pair distances, the GFN2 coordination number and the repulsion, and the accumulator of their gradients."""

from dataclasses import dataclass

import numpy as np

from ocnet.arrays import Array
from ocnet.errors import ItemError
from ocnet.quantum.engines.native_gfn2.parameters import MoleculeParameters

# The self-distance. It is large enough that every pair term vanishes on the diagonal.
_SELF_DISTANCE = 1e12
_MIN_DISTANCE = 0.1


class AtomPairs:
    """The offsets Rᵢ − Rⱼ, distances and coordination numbers of the atoms at `positions`."""

    def __init__(self, parameters: MoleculeParameters, positions: Array) -> None:
        self.positions = positions
        self.offsets = positions[:, None] - positions
        self.distances = np.sqrt(np.einsum("ijx,ijx->ij", self.offsets, self.offsets))
        np.fill_diagonal(self.distances, _SELF_DISTANCE)
        if self.distances.min() < _MIN_DISTANCE:
            raise ItemError("geometry", f"two atoms coincide: they are {self.distances.min():.2g} Bohr apart")
        self.inverse_distances = 1 / self.distances
        radii = parameters.atoms["covalent_radius"]
        self.covalent_lengths = radii[:, None] + radii

        inner, outer = (
            steepness * (self.covalent_lengths + shift) * self.inverse_distances
            for steepness, shift in ((10, 0), (20, 2))
        )
        inner_count, outer_count = 1 / (1 + np.exp(10 - inner)), 1 / (1 + np.exp(20 - outer))
        counts = inner_count * outer_count
        self.coordination_numbers = counts.sum(axis=1)
        self.count_derivatives = (
            -counts * (inner * (1 - inner_count) + outer * (1 - outer_count)) * self.inverse_distances
        )


@dataclass(eq=False)
class EnergyDerivatives:
    """The partial derivatives of the energy, which each term adds to."""

    by_position: Array  # (atoms, 3)
    by_distance: Array  # (atoms, atoms) each entry of the distance matrix counts as an independent variable
    by_coordination_number: Array  # (atoms,)

    def compute_gradient(self, pairs: AtomPairs) -> Array:
        """Return the total Cartesian gradient at the geometry of `pairs`, by the chain rule."""
        by_distance = self.by_distance + self.by_coordination_number[:, None] * pairs.count_derivatives
        weights = (by_distance + by_distance.T) * pairs.inverse_distances
        return self.by_position + np.einsum("ij,ijx->ix", weights, pairs.offsets)


def compute_repulsion(parameters: MoleculeParameters, pairs: AtomPairs) -> tuple[float, Array]:
    """Return the screened nuclear repulsion of `pairs`, and its derivative by each entry of the distance matrix."""
    charges, exponents = parameters.atoms["repulsion_charge"], np.sqrt(parameters.atoms["repulsion_exponent"])
    is_hydrogen = parameters.atomic_numbers == 1
    are_hydrogens = np.outer(is_hydrogen, is_hydrogen)
    decays = np.outer(exponents, exponents) * pairs.distances * np.where(are_hydrogens, 1, np.sqrt(pairs.distances))
    energies = np.outer(charges, charges / 2) * np.exp(-np.minimum(decays, 100)) * pairs.inverse_distances
    return energies.sum(), -energies * (1 + np.where(are_hydrogens, 1, 1.5) * decays) * pairs.inverse_distances
