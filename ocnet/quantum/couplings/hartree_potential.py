"""The electrostatic potential of a molecule's nuclei and fitted density on a grid, in atomic units.

Each atom contributes a sum of radial functions times monomials of the direction, so one table for each atom replaces
one integral for each point and auxiliary function.
"""

from functools import cache

import numba
import numpy as np
from pyscf import gto
from scipy.special import gamma, gammainc

from ocnet.arrays import Array, IntArray
from ocnet.quantum.engines.dft import Mole

_MIN_RADIUS_BOHR, _LOG_STEP = 1e-4, 0.02
_RADII_BOHR = _MIN_RADIUS_BOHR * np.exp(_LOG_STEP * np.arange(800))


def compute_electrostatic_potential(mole: Mole, auxiliary: Mole, fitted_density: Array, points_bohr: Array) -> Array:
    """Return the potential energy of an electron at `points_bohr`.

    The sources are the nuclei of `mole` and `fitted_density`, which is expanded in the `auxiliary` basis.
    """
    momenta = np.array([auxiliary.bas_angular(shell) for shell in range(auxiliary.nbas)])
    powers = np.array(
        [(x, y, n - x - y) for n in range(momenta.max() + 1) for x in range(n, -1, -1) for y in range(n - x, -1, -1)]
    )
    first_monomial = np.searchsorted(powers.sum(axis=1), np.arange(momenta.max() + 2))
    tables = np.zeros((mole.natm, len(powers), len(_RADII_BOHR)))  # of radius × potential
    tables[:, 0] = -mole.atom_charges()[:, None]
    term_counts = np.zeros(mole.natm, dtype=int)
    starts = auxiliary.ao_loc
    for shell, momentum in enumerate(momenta.tolist()):
        atom = auxiliary.bas_atom(shell)
        radial = _compute_shell_potential(
            momentum, tuple(auxiliary.bas_exp(shell)), tuple(auxiliary.bas_ctr_coeff(shell)[:, 0])
        )
        monomials = _get_spherical_transform(momentum) @ fitted_density[starts[shell] : starts[shell + 1]]
        tables[atom, first_monomial[momentum] : first_monomial[momentum + 1]] += monomials[:, None] * radial
        term_counts[atom] = max(term_counts[atom], first_monomial[momentum + 1])
    return _sum_tables(
        np.ascontiguousarray(tables.swapaxes(1, 2)), term_counts, powers, mole.atom_coords(), points_bohr
    )


_get_spherical_transform = cache(gto.cart2sph)


@cache
def _compute_shell_potential(momentum: int, exponents: tuple[float, ...], weights: tuple[float, ...]) -> Array:
    """Return r·V(r) of a charge rˡ·exp(−αr²)·Yₗₘ: 2π·Γ(l + 3/2)·P(l + 1/2, αr²) / ((2l + 1)·α^(l + 3/2)·rˡ)."""
    alphas = np.array(exponents)
    amplitudes = weights * gto.gto_norm(momentum, alphas) * np.pi * gamma(momentum + 0.5) / alphas ** (momentum + 1.5)
    return amplitudes @ gammainc(momentum + 0.5, np.outer(alphas, _RADII_BOHR**2)) / _RADII_BOHR**momentum


@numba.njit(cache=True, fastmath=True)
def _sum_tables(tables: Array, term_counts: IntArray, powers: IntArray, nuclei: Array, points: Array) -> Array:
    total = np.zeros(len(points))
    direction_powers = np.ones((powers.max() + 1, 3))
    for atom in range(len(nuclei)):
        for point in range(len(points)):
            x, y, z = (
                points[point, 0] - nuclei[atom, 0],
                points[point, 1] - nuclei[atom, 1],
                points[point, 2] - nuclei[atom, 2],
            )
            radius = np.sqrt(x * x + y * y + z * z)
            inverse = 1 / radius
            for n in range(1, len(direction_powers)):
                direction_powers[n, 0] = direction_powers[n - 1, 0] * x * inverse
                direction_powers[n, 1] = direction_powers[n - 1, 1] * y * inverse
                direction_powers[n, 2] = direction_powers[n - 1, 2] * z * inverse
            grid_position = min(max(np.log(radius / _MIN_RADIUS_BOHR) / _LOG_STEP, 0.0), tables.shape[1] - 2.0)
            lower_index = int(grid_position)
            value = 0.0
            for term in range(term_counts[atom]):
                lower, upper = tables[atom, lower_index, term], tables[atom, lower_index + 1, term]
                monomial = (
                    direction_powers[powers[term, 0], 0]
                    * direction_powers[powers[term, 1], 1]
                    * direction_powers[powers[term, 2], 2]
                )
                value += (lower + (grid_position - lower_index) * (upper - lower)) * monomial
            total[point] += value * inverse
    return total
