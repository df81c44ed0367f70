"""Hückel theory with bond alternation. Energies are in units of |β|.

H_ii = −h_i and H_ij = −k_i·k_j·(1 + a·(p_ij − ⅔)), where p is the π bond order and a the alternation: a bond of higher
order than benzene's ⅔ is shorter, so its resonance integral is larger. This opens the gap of long polyenes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ocnet.arrays import Array

SiteType = tuple[int, int]  # atomic number, σ bond count

BENZENE_BOND_ORDER = 2 / 3
_CARBON_SITE = (0.0, 1.0)


@dataclass(frozen=True, eq=False)
class HuckelParameters:
    """A parameter set. A site type that `sites` lacks has carbon's values."""

    sites: Mapping[SiteType, tuple[float, float]]  # the Coulomb shift h and the resonance factor k
    alternation: float
    diagonalization_count: int


# Both sets derive from Van-Catledge, J. Org. Chem. 45, 4801 (1980); Se and Te are extrapolated from S. The shipped
# models were trained on features and conformers from these values.
_SHARED_SITES = {
    (5, 3): (-0.45, 0.73), (7, 1): (0.51, 1.02), (7, 2): (0.51, 1.02), (8, 1): (0.97, 1.06), (15, 2): (0.19, 0.77),
    (16, 1): (0.46, 0.81), (16, 2): (1.11, 0.69), (34, 2): (1.0, 0.62), (52, 2): (0.9, 0.55),
}  # fmt: skip
CONFORMER_PARAMETERS = HuckelParameters(
    _SHARED_SITES
    | {(6, 2): _CARBON_SITE, (6, 3): _CARBON_SITE, (7, 3): (1.37, 1.0), (8, 2): (1.9, 0.82), (34, 1): (0.4, 0.75)},
    alternation=0.55,
    diagonalization_count=3,
)
DESCRIPTOR_PARAMETERS = HuckelParameters(
    _SHARED_SITES
    | {(7, 3): (1.37, 0.89), (8, 2): (2.09, 0.66), (15, 3): (0.75, 0.76), (16, 3): (2.0, 0.4), (34, 1): (0.4, 0.7)}
    | {(9, 1): (2.71, 0.52), (17, 1): (1.48, 0.62), (35, 1): (1.5, 0.3), (53, 1): (1.3, 0.25)},
    alternation=0.45,
    diagonalization_count=2,
)


@dataclass(frozen=True, eq=False)
class HuckelSolution:
    """The orbitals of the last diagonalization."""

    energies: Array  # (sites,), ascending
    orbitals: Array  # (sites, sites), one orbital per column
    density: Array  # (sites, sites): π populations on the diagonal, π bond orders off it


def solve_huckel(
    parameters: HuckelParameters,
    site_types: Sequence[SiteType],
    bond_weights: Array,
    electron_count: int,
    initial_bond_orders: Array | float = BENZENE_BOND_ORDER,
) -> HuckelSolution:
    """Solve one π system, updating the resonance integrals from the bond orders after each diagonalization.

    Args:
        parameters: `CONFORMER_PARAMETERS` or `DESCRIPTOR_PARAMETERS`.
        site_types: The type of each atom that contributes a p orbital.
        bond_weights: (sites, sites) factors on the resonance integrals; 0 where there is no bond.
        electron_count: The number of π electrons.
        initial_bond_orders: The π bond orders for the first diagonalization.

    Returns:
        The orbital energies, the orbitals and the density matrix.
    """
    shifts, factors = np.array([parameters.sites.get(site_type, _CARBON_SITE) for site_type in site_types]).T
    coulomb, resonance = np.diag(-shifts), np.outer(factors, factors) * bond_weights
    occupations = np.clip(electron_count - 2 * np.arange(len(site_types)), 0, 2)
    density = np.asarray(initial_bond_orders)
    for _ in range(parameters.diagonalization_count):
        hamiltonian = coulomb - resonance * (1 + parameters.alternation * (density - BENZENE_BOND_ORDER))
        energies, orbitals = np.linalg.eigh(hamiltonian)
        density = (orbitals * occupations) @ orbitals.T
    return HuckelSolution(energies, orbitals, density)
