"""The extended-Hückel core Hamiltonian: H_μν = h_ab S_μν for the orbitals μ of shell a and ν of shell b."""

import numpy as np

from ocnet.arrays import Array
from ocnet.quantum.engines.native_gfn2.pairs import AtomPairs, EnergyDerivatives
from ocnet.quantum.engines.native_gfn2.parameters import MoleculeParameters, sum_blocks

# The conversion that the parameters were fitted with.
_PARAMETER_EV_PER_HARTREE = 27.21138505
_HUCKEL_CONSTANTS = np.array([[1.85, 2.04, 2.0], [2.04, 2.23, 2.0], [2.0, 2.0, 2.23]])  # by angular momentum
_ELECTRONEGATIVITY_SCALE = 0.02


class CoreHamiltonian:
    """The factors h_ab at the geometry of `pairs`.

    Attributes:
        factors: h_ab for each pair of orbitals.
    """

    def __init__(self, parameters: MoleculeParameters, pairs: AtomPairs) -> None:
        self._parameters, self._pairs = parameters, pairs
        shells, atom_indices = parameters.shells, parameters.shell_atom_indices
        levels_ev = shells["levels_ev"] - shells["level_shifts_ev"] * pairs.coordination_numbers[atom_indices]
        self._mean_levels = np.add.outer(levels_ev, levels_ev) / (2 * _PARAMETER_EV_PER_HARTREE)

        exponents, electronegativities = shells["slater_exponent"], parameters.atoms["electronegativity"][atom_indices]
        constants = _HUCKEL_CONSTANTS[parameters.shell_momenta][:, parameters.shell_momenta]
        constants *= np.sqrt(2 * np.sqrt(np.outer(exponents, exponents)) / np.add.outer(exponents, exponents))
        constants *= 1 + _ELECTRONEGATIVITY_SCALE * np.subtract.outer(electronegativities, electronegativities) ** 2
        is_on_site = atom_indices[:, None] == atom_indices
        constants[is_on_site] = 0

        radii = parameters.atoms["atomic_radius"]
        roots = parameters.expand_atom_pairs(np.sqrt(pairs.distances / np.add.outer(radii, radii)))
        polynomials = 1 + shells["distance_polynomials"][:, None] * roots
        self._scales = constants * polynomials * polynomials.T + is_on_site
        self._log_distance_derivatives = constants * (polynomials - 1) * polynomials.T  # symmetrized by the chain rule
        self.factors = parameters.expand_shell_pairs(self._mean_levels * self._scales)

    def add_derivatives(self, overlap_populations: Array, derivatives: EnergyDerivatives) -> None:
        """Add the derivatives of Σ h_ab P_μν S_μν to `derivatives`, at constant `overlap_populations` P_μν S_μν."""
        parameters = self._parameters
        populations = sum_blocks(overlap_populations, parameters.shell_offsets)
        by_log_distance = populations * self._mean_levels * self._log_distance_derivatives
        derivatives.by_distance += parameters.sum_shell_pairs_by_atom(by_log_distance) * self._pairs.inverse_distances
        by_level_ev = np.einsum("ab,ab->a", populations, self._scales) / _PARAMETER_EV_PER_HARTREE
        derivatives.by_coordination_number -= parameters.sum_shells_by_atom(
            by_level_ev * parameters.shells["level_shifts_ev"]
        )
