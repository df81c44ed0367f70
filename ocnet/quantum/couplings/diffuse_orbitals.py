"""Orbitals expanded in a few diffuse Gaussians on each atom, and the overlap of two such sets. Lengths are in Å."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from ocnet.arrays import Array, IntArray
from ocnet.chem.geometry import Geometry
from ocnet.quantum.engines.basis import D_FORMS, get_orbital_angular_momenta, get_orbital_atom_indices

_MAX_DECAY_EXPONENT = 13.0


@dataclass(frozen=True, eq=False)
class DiffuseOrbitals:
    """Orbitals that are sums over centers of (s + p·r + rᵀQr)·exp(−αr²), with Q traceless."""

    centers: Array  # (centers, 3)
    exponents: Array  # (centers,)
    constant: Array  # (centers, orbitals)
    linear: Array  # (centers, orbitals, 3)
    quadratic: Array  # (centers, orbitals, 3, 3)

    @classmethod
    def from_coefficients(cls, geometry: Geometry, exponents: Array, coefficients: Array) -> Self:
        """Expand on `geometry`, with `exponents` (gaussians, atoms) and `coefficients` (gaussians, AOs, orbitals)."""
        atoms, momenta = (
            get_orbital_atom_indices(geometry.atomic_numbers),
            get_orbital_angular_momenta(geometry.atomic_numbers),
        )
        gaussian_count, _, orbital_count = coefficients.shape
        normalized = coefficients * (exponents[:, atoms] ** (0.75 + momenta / 2))[..., None]
        shells = [np.zeros((gaussian_count, len(geometry), 2 * momentum + 1, orbital_count)) for momentum in range(3)]
        for momentum, shell in enumerate(shells):
            members = momenta == momentum
            shell[:, np.unique(atoms[members])] = normalized[:, members].reshape(gaussian_count, -1, *shell.shape[2:])
        s, p, d = (shell.reshape(-1, *shell.shape[2:]).swapaxes(1, 2) for shell in shells)
        centers = np.tile(geometry.positions_angstrom, (gaussian_count, 1))
        return cls(centers, exponents.ravel(), s[..., 0], p, np.tensordot(d, D_FORMS, 1))

    def translate(self, offset: Array) -> Self:
        """Return a copy translated by `offset`."""
        return replace(self, centers=self.centers + offset)


def compute_diffuse_overlap(first: DiffuseOrbitals, second: DiffuseOrbitals) -> Array:
    """Return the overlap matrix, with shape (orbitals of `first`, orbitals of `second`).

    The product of two Gaussians is a Gaussian of variance v. Under it, two harmonic polynomials A and B average to A·B
    + v·∇A·∇B + 2v²·Q_A:Q_B, evaluated at its center.
    """
    decays = cdist(first.centers, second.centers, "sqeuclidean") / np.add.outer(
        1 / first.exponents, 1 / second.exponents
    )
    left, right = np.nonzero(decays < _MAX_DECAY_EXPONENT)
    variances = 0.5 / (first.exponents[left] + second.exponents[right])
    roots = (2 * np.pi * variances) ** 0.75 * np.exp(-decays[left, right] / 2)
    separations = 2 * variances[:, None] * (second.centers[right] - first.centers[left])

    def compute_terms(expansion: DiffuseOrbitals, index: IntArray, offsets: Array) -> Array:
        linear, quadratic = expansion.linear[index], expansion.quadratic[index]
        quadratic_term = np.einsum("nkxy,ny->nkx", quadratic, offsets)
        value = expansion.constant[index] + np.einsum("nkx,nx->nk", linear + quadratic_term, offsets)
        gradient = (linear + 2 * quadratic_term) * np.sqrt(variances)[:, None, None]
        curvature = quadratic.reshape(*value.shape, 9) * (np.sqrt(2) * variances)[:, None, None]
        return np.concatenate([value[..., None], gradient, curvature], axis=2) * roots[:, None, None]

    return np.tensordot(
        compute_terms(first, left, separations * second.exponents[right, None]),
        compute_terms(second, right, -separations * first.exponents[left, None]),
        axes=([0, 2], [0, 2]),
    )
