"""Isotropic and anisotropic electrostatics of shell charges, atomic dipoles and atomic quadrupoles.

An atom's multipoles are eight numbers: the dipole, then the traceless quadrupole in the orthonormal basis `D_FORMS`.
"""

import numpy as np

from ocnet.arrays import Array
from ocnet.quantum.engines.basis import D_FORMS
from ocnet.quantum.engines.native_gfn2.pairs import AtomPairs, EnergyDerivatives
from ocnet.quantum.engines.native_gfn2.parameters import MoleculeParameters

MULTIPOLE_COUNT = 8
_THIRD_ORDER_SCALES = np.array([1.0, 0.5, 0.25])  # by angular momentum
_MAX_DAMPING_RADIUS, _RADIUS_STEEPNESS, _VALENCE_SHIFT = 5.0, 4.0, 1.2


class Electrostatics:
    """The interaction matrices at the geometry of `pairs`.

    Attributes:
        coulomb_matrix: The screened Coulomb interaction of each pair of shells.
    """

    def __init__(self, parameters: MoleculeParameters, pairs: AtomPairs) -> None:
        self._parameters, self._pairs = parameters, pairs
        atoms, atom_indices = parameters.atoms, parameters.shell_atom_indices
        atom_count = len(pairs.positions)
        hardness = atoms["hardness"][atom_indices] * parameters.shells["hardness_scales"]
        squared_distances = parameters.expand_atom_pairs(pairs.distances**2 * (1 - np.eye(atom_count)))
        self.coulomb_matrix = 1 / np.sqrt(squared_distances + 4 / np.add.outer(hardness, hardness) ** 2)
        self._third_order = atoms["hardness_derivative"][atom_indices] * _THIRD_ORDER_SCALES[parameters.shell_momenta]
        self._kernels = 2 * np.repeat([atoms["dipole_kernel"], atoms["quadrupole_kernel"]], [3, 5], axis=0).T

        excess_valence = pairs.coordination_numbers - atoms["valence"] - _VALENCE_SHIFT
        switch = 1 / (1 + np.exp(-_RADIUS_STEEPNESS * excess_valence))
        radius_range = _MAX_DAMPING_RADIUS - atoms["multipole_radius"]
        radii = atoms["multipole_radius"] + radius_range * switch
        self._radius_derivatives = radius_range * _RADIUS_STEEPNESS * switch * (1 - switch)
        self._mean_radii = np.add.outer(radii, radii) / 2
        ratios, inverse_squares = self._mean_radii * pairs.inverse_distances, pairs.inverse_distances**2
        ratios_cubed, inverse_cubes = ratios * ratios * ratios, inverse_squares * pairs.inverse_distances
        self._damping_3, self._damping_5 = 1 / (1 + 6 * ratios_cubed), 1 / (1 + 6 * ratios_cubed * ratios)
        self._charge_dipole = self._damping_3 * inverse_cubes
        self._dipole_dipole = self._damping_5 * inverse_cubes
        self._charge_quadrupole = self._dipole_dipole * inverse_squares

        products = (pairs.offsets[..., None] * pairs.offsets[..., None, :]).reshape(-1, 9)
        harmonics = (products @ D_FORMS.reshape(5, 9).T).reshape(atom_count, atom_count, 5)
        # The potential at atom i of each multipole component of atom j.
        self._multipole_matrix = np.concatenate(
            [pairs.offsets * self._charge_dipole[..., None], harmonics * self._charge_quadrupole[..., None]], axis=2
        ).reshape(atom_count, -1)

    def compute_potentials(self, shell_charges: Array, multipoles: Array) -> tuple[float, Array, Array]:
        """Return the energy of `shell_charges` and `multipoles` (atoms, 8), and its derivative by each of them."""
        parameters, offsets, dipoles = self._parameters, self._pairs.offsets, multipoles[:, :3]
        shell_potentials = self.coulomb_matrix @ shell_charges
        shell_potentials += (self._multipole_matrix @ multipoles.ravel())[parameters.shell_atom_indices]
        multipole_potentials = self._kernels * multipoles
        multipole_potentials += (parameters.sum_shells_by_atom(shell_charges) @ self._multipole_matrix).reshape(-1, 8)
        projections = self._charge_quadrupole * self._project_dipoles(dipoles).T
        multipole_potentials[:, :3] += self._dipole_dipole @ dipoles + 3 * (projections[:, None] @ offsets)[:, 0]
        third_order = self._third_order * shell_charges**2
        energy = (
            shell_charges @ (shell_potentials / 2 + third_order / 3) + np.vdot(multipoles, multipole_potentials) / 2
        )
        return energy, shell_potentials + third_order, multipole_potentials

    def add_derivatives(self, shell_charges: Array, multipoles: Array, derivatives: EnergyDerivatives) -> None:
        """Add the derivatives of the energy to `derivatives`, at constant `shell_charges` and `multipoles`."""
        parameters, pairs = self._parameters, self._pairs
        isotropic = parameters.sum_shell_pairs_by_atom(
            np.outer(shell_charges, shell_charges) * self.coulomb_matrix**2 * self.coulomb_matrix
        )
        np.fill_diagonal(isotropic, 0)

        # In the pair (i, j), the multipoles are those of atom i and the charge is that of atom j, at the offset −r.
        charges, dipoles = parameters.sum_shells_by_atom(shell_charges), multipoles[:, :3]
        projections = self._project_dipoles(dipoles)
        quadrupole_vectors = pairs.offsets @ (multipoles[:, 3:] @ D_FORMS.reshape(5, 9)).reshape(-1, 3, 3)
        dipole_weights, quadrupole_weights = -self._charge_dipole * charges, self._charge_quadrupole * charges
        order_3 = dipole_weights * projections
        dipole_products = self._dipole_dipole * (dipoles @ dipoles.T) / 2
        order_5 = quadrupole_weights * np.einsum("ijx,ijx->ij", quadrupole_vectors, pairs.offsets)
        order_5 += 1.5 * self._charge_quadrupole * projections * projections.T

        by_log_radius = -3 * (1 - self._damping_3) * order_3 - 4 * (1 - self._damping_5) * (dipole_products + order_5)
        by_log_distance = -by_log_radius - 3 * (order_3 + dipole_products) - 5 * order_5
        derivatives.by_distance += by_log_distance * pairs.inverse_distances - isotropic * pairs.distances / 2
        by_radius = by_log_radius / self._mean_radii
        derivatives.by_coordination_number += (by_radius + by_radius.T).sum(axis=1) / 2 * self._radius_derivatives

        dipole_weights += 3 * self._charge_quadrupole * projections.T
        by_offset = (
            dipole_weights[..., None] * dipoles[:, None] + 2 * quadrupole_weights[..., None] * quadrupole_vectors
        )
        derivatives.by_position += by_offset.sum(axis=1) - by_offset.sum(axis=0)

    def _project_dipoles(self, dipoles: Array) -> Array:
        """Return μᵢ · (Rᵢ − Rⱼ) for each pair of atoms."""
        return (self._pairs.offsets @ dipoles[..., None])[..., 0]
