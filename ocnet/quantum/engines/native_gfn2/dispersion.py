"""D4 dispersion (Caldeweyher et al., doi:10.1063/1.5090222): self-consistent two-body terms and three-body terms.

C6 of two atoms is the Casimir–Polder integral of their dynamic polarizabilities, on 23 imaginary frequencies.
"""

import math

import numpy as np
from numba import njit

from ocnet.arrays import Array
from ocnet.quantum.engines.native_gfn2.pairs import AtomPairs, EnergyDerivatives
from ocnet.quantum.engines.native_gfn2.parameters import MoleculeParameters

_S8, _S9, _A1, _A2 = 2.7, 5.0, 0.52, 5.0
_THREE_BODY_EXPONENT = 16 / 3
_COUNT_STEEPNESS, _WEIGHT_EXPONENT, _CHARGE_HEIGHT, _CHARGE_STEEPNESS = 7.5, 6.0, 3.0, 2.0
_FREQUENCIES = np.array([1e-6, 0.05, *np.arange(1, 11) / 10, 1.2, 1.4, 1.6, 1.8, 2, 2.5, 3, 4, 5, 7.5, 10])
_QUADRATURE_WEIGHTS = 3 / np.pi * np.trapezoid(np.eye(len(_FREQUENCIES)), _FREQUENCIES)


class Dispersion:
    """The dispersion energy at the geometry of `pairs`."""

    def __init__(self, parameters: MoleculeParameters, pairs: AtomPairs) -> None:
        self._atoms, self._pairs = parameters.atoms, pairs
        atoms = parameters.atoms
        differences = np.abs(np.subtract.outer(atoms["electronegativity"], atoms["electronegativity"]))
        covalency = 4.10451 * np.exp(-((differences + 19.08857) ** 2) / (2 * 11.28174**2))
        counts, count_derivatives = _count_neighbors(pairs.distances, pairs.covalent_lengths)
        self._count_derivatives = covalency * count_derivatives

        # Each reference system is weighted by a sum of Gaussians in the coordination number.
        offsets = (np.sum(covalency * counts, axis=1)[:, None] - atoms["d4_coordination_numbers"])[..., None]
        orders = np.arange(1, 4)
        log_gaussians = np.where(
            orders <= atoms["d4_gaussian_counts"][..., None], -_WEIGHT_EXPONENT * orders * offsets**2, -np.inf
        )
        gaussians = np.exp(log_gaussians - log_gaussians.max(axis=(1, 2), keepdims=True))
        gaussians /= gaussians.sum(axis=(1, 2), keepdims=True)
        self._weights = gaussians.sum(axis=2)
        derivatives = np.sum(-2 * _WEIGHT_EXPONENT * orders * offsets * gaussians, axis=2)
        self._weight_derivatives = derivatives - self._weights * derivatives.sum(axis=1, keepdims=True)
        self._references = atoms["d4_polarizabilities"] * np.sqrt(_QUADRATURE_WEIGHTS)

        c8_ratios = 3 * np.outer(atoms["d4_radius"], atoms["d4_radius"])
        self._damping_radii = _A1 * np.sqrt(c8_ratios) + _A2
        r2, radii_2 = pairs.distances**2, self._damping_radii**2
        r6, radii_6 = r2 * r2 * r2, radii_2 * radii_2 * radii_2
        inverse_6, inverse_8 = 1 / (r6 + radii_6), 1 / (r6 * r2 + radii_6 * radii_2)
        self._kernel = -(inverse_6 + _S8 * c8_ratios * inverse_8)
        self._kernel_derivatives = (6 * inverse_6**2 + 8 * _S8 * c8_ratios * r2 * inverse_8**2) * r6 / pairs.distances

        self._neutral_scales = self._compute_charge_scales(np.zeros(len(r2)))[0]
        self._neutral = self._combine_references(self._weights * self._neutral_scales)
        self._neutral_c6 = self._neutral @ self._neutral.T
        self.three_body_energy, self._three_body_by_log_c6, self._three_body_by_distance = _sum_triples(
            pairs.distances,
            np.sqrt(self._neutral_c6) / (r2 * pairs.distances),
            (self._damping_radii * pairs.inverse_distances) ** _THREE_BODY_EXPONENT,
        )

    def compute_potentials(self, charges: Array) -> tuple[float, Array]:
        """Return the two-body energy at the atomic `charges`, and its derivative by each charge."""
        scales, scale_derivatives = self._compute_charge_scales(charges)
        by_weight = self._project_on_references(self._kernel @ self._combine_references(self._weights * scales))
        by_scale = by_weight * self._weights
        return np.vdot(by_scale, scales) / 2, np.sum(by_scale * scale_derivatives, axis=1)

    def add_derivatives(self, charges: Array, derivatives: EnergyDerivatives) -> None:
        """Add the derivatives of the two-body and three-body energies to `derivatives`, at constant `charges`."""
        scales = self._compute_charge_scales(charges)[0]
        polarizabilities = self._combine_references(self._weights * scales)
        by_c6 = (self._three_body_by_log_c6 + self._three_body_by_log_c6.T) / self._neutral_c6
        by_weight = scales * self._project_on_references(self._kernel @ polarizabilities)
        by_weight += self._neutral_scales * self._project_on_references(by_c6 @ self._neutral)
        derivatives.by_distance += (
            np.sum(by_weight * self._weight_derivatives, axis=1)[:, None] * self._count_derivatives
            + self._kernel_derivatives * (polarizabilities @ polarizabilities.T) / 2
            + self._three_body_by_distance
        )

    def _compute_charge_scales(self, charges: Array) -> tuple[Array, Array]:
        """Return the factor ζ on each reference polarizability at `charges`, and its derivative."""
        nuclear_charges = self._atoms["d4_nuclear_charge"][:, None]
        effective_charges = np.maximum(nuclear_charges + charges[:, None], 1e-2)
        steepness = _CHARGE_STEEPNESS * self._atoms["d4_hardness"][:, None]
        ratios = (nuclear_charges + self._atoms["d4_charges"]) / effective_charges
        inner = np.exp(steepness * (1 - ratios))
        scales = np.exp(_CHARGE_HEIGHT * (1 - inner))
        return scales, -_CHARGE_HEIGHT * scales * inner * steepness * ratios / effective_charges

    def _combine_references(self, weights: Array) -> Array:
        return np.einsum("ar,arw->aw", weights, self._references)

    def _project_on_references(self, values: Array) -> Array:
        return np.einsum("aw,arw->ar", values, self._references)


@njit(cache=True)
def _count_neighbors(distances: Array, covalent_lengths: Array) -> tuple[Array, Array]:
    """Return the error-function bond count of each pair, and its derivative by the distance."""
    counts, derivatives = np.zeros(distances.shape), np.zeros(distances.shape)
    for i in range(len(distances)):
        for j in range(len(distances)):
            argument = _COUNT_STEEPNESS * (distances[i, j] / covalent_lengths[i, j] - 1)
            if argument < 6:
                counts[i, j] = math.erfc(argument) / 2
                derivatives[i, j] = -_COUNT_STEEPNESS * math.exp(-(argument**2)) / math.pi**0.5 / covalent_lengths[i, j]
    return counts, derivatives


@njit(cache=True, fastmath=True, error_model="numpy")
def _sum_triples(distances: Array, strengths: Array, damping_factors: Array) -> tuple[float, Array, Array]:
    """Return the Axilrod–Teller–Muto energy, and its derivatives by log C6 and by the distance of each pair i > j.

    `strengths` is √C6 / r³ and `damping_factors` is (R₀ / r)^(16/3). Each pair sums over every third atom, which
    visits a triple three times but vectorizes. The terms with a repeated atom vanish through the self-distance.
    """
    by_log_c6, by_distance, total = np.zeros(distances.shape), np.zeros(distances.shape), 0.0
    for i in range(len(distances)):
        for j in range(i):
            a = distances[i, j] ** 2
            pair_energy = pair_derivative = 0.0
            for k in range(len(distances)):
                b, c = distances[i, k] ** 2, distances[j, k] ** 2
                undamped = 1 + 6 * damping_factors[i, j] * damping_factors[i, k] * damping_factors[j, k]
                inverse = 1 / (a * b * c * undamped)
                damping, normalization = inverse * a * b * c, 0.375 * inverse * undamped
                u, v, w = b + c - a, a + c - b, a + b - c
                cosines = normalization * u * v * w
                prefactor = strengths[i, k] * strengths[j, k] * damping * (k != i) * (k != j)
                pair_energy += prefactor * (1 + cosines)
                pair_derivative += prefactor * (
                    (1 + cosines) * (_THREE_BODY_EXPONENT * (1 - damping) - 3)
                    + 2 * (a * normalization * (u * (v + w) - v * w) - cosines)
                )
            total += _S9 * strengths[i, j] * pair_energy / 3
            by_log_c6[i, j] = _S9 * strengths[i, j] * pair_energy / 2
            by_distance[i, j] = _S9 * strengths[i, j] * pair_derivative / distances[i, j]
    return total, by_log_c6, by_distance
