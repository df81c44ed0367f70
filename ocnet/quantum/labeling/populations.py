"""Löwdin population analysis of orbitals and densities, by atom and by bond."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ocnet.arrays import Array, IntArray
from ocnet.quantum.engines.basis import get_orbital_atom_indices
from ocnet.quantum.engines.gfn2 import Gfn2Solution

_DEGENERACY_EV = 0.025
_MIN_BOND_ORDER = 0.5


def compute_degeneracy_weights(offsets_ev: Array) -> Array:
    """Return normalized weights that average over the states within about 25 meV, given their `offsets_ev`.

    The mixing of degenerate states is arbitrary, so only their average is well defined.
    """
    weights = np.exp(-np.minimum(np.abs(offsets_ev) / _DEGENERACY_EV, 50))  # The cap avoids slow subnormals.
    return weights / weights.sum()


@dataclass(frozen=True, eq=False)
class Populations:
    """A single point in the Löwdin-orthogonalized basis. Densities are matrices in that basis."""

    point: Gfn2Solution
    orbitals: Array  # (atomic orbitals, orbitals)
    spin_density: Array  # of one spin of the ground state
    overlap: Array  # S itself
    atom_indices: IntArray  # (atomic orbitals,)

    @classmethod
    def from_single_point(cls, point: Gfn2Solution) -> Self:
        """Transform the orbitals of `point` by S^½."""
        coefficients = point.orbitals.coefficients
        inverse_overlaps, axes = np.linalg.eigh(coefficients @ coefficients.T)  # CCᵀ = S⁻¹
        orbitals = axes / np.sqrt(inverse_overlaps) @ (axes.T @ coefficients)
        occupied = orbitals[:, : point.orbitals.occupied_count]
        overlap = axes / inverse_overlaps @ axes.T
        return cls(
            point, orbitals, occupied @ occupied.T, overlap, get_orbital_atom_indices(point.geometry.atomic_numbers)
        )

    def sum_by_atom(self, values: Array) -> Array:
        """Sum the first axis of `values` from atomic orbitals to atoms."""
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.atom_indices, prepend=-1)))

    def compute_frontier_densities(self) -> tuple[Array, Array]:
        """Return the densities of one electron in the HOMO and of one in the LUMO."""
        energies_ev, occupied = self.point.orbitals.energies_ev, self.point.orbitals.occupied_count
        occupied_orbitals, virtual_orbitals = self.orbitals[:, :occupied], self.orbitals[:, occupied:]
        return (
            occupied_orbitals
            * compute_degeneracy_weights(energies_ev[:occupied] - energies_ev[occupied - 1])
            @ occupied_orbitals.T,
            virtual_orbitals
            * compute_degeneracy_weights(energies_ev[occupied:] - energies_ev[occupied])
            @ virtual_orbitals.T,
        )

    def compute_atom_weights(self, density: Array) -> Array:
        """Return the population of each atom in `density`."""
        return self.sum_by_atom(density.diagonal())

    def compute_bond_changes(self, density_change: Array) -> Array:
        """Return each atom's part of Σ (Σ_μν ΔP_μν S_μν)² over bonds, where ΔP is `density_change`."""
        changes = self.sum_by_atom(self.sum_by_atom(density_change * self.overlap).T)
        return 0.5 * np.sum(changes**2, axis=1, where=self.point.bond_orders > _MIN_BOND_ORDER)
