"""π bond orders by Hückel theory. They set the lengths and the torsional barriers of conjugated bonds."""

from typing import NamedTuple

import numpy as np
from rdkit import Chem

from ocnet.arrays import Array
from ocnet.chem.graph import MolecularGraph
from ocnet.chem.huckel import CONFORMER_PARAMETERS, SiteType, solve_huckel

_ROTATABLE_BOND_WEIGHT = 0.9  # Acyclic single bonds twist, which reduces their overlap.


class _PiSite(NamedTuple):
    site_type: SiteType
    electron_count: int


def compute_pi_bond_orders(graph: MolecularGraph) -> tuple[Array, set[int]]:
    """Return the (atoms, atoms) π bond orders of `graph`, and its conjugated atoms.

    The order is 0.67 in benzene. Outside conjugated systems it is the drawn order minus 1.
    """
    orders = np.maximum(graph.bond_orders - 1, 0)
    sites = _find_pi_sites(graph)
    remaining = set(sites)
    conjugated_atoms = set()
    while remaining:
        system = sorted(graph.compute_bond_distances(min(remaining), remaining))
        remaining.difference_update(system)
        if len(system) > 1 and any(sites[atom].electron_count < 2 for atom in system):
            conjugated_atoms.update(system)
            orders[np.ix_(system, system)] = _solve_pi_system(graph, system, [sites[atom] for atom in system])
    return orders, conjugated_atoms


def _find_pi_sites(graph: MolecularGraph) -> dict[int, _PiSite]:
    """Return the atoms that contribute a p orbital."""
    table = Chem.GetPeriodicTable()
    sites = {}
    for atom, element in enumerate(graph.elements):
        if element == 1:
            continue
        sigma_count, charge = len(graph.neighbors[atom]), graph.charges[atom]
        if element != 6 and (bonded_metals := graph.metals.intersection(graph.neighbors[atom])):
            # A donor atom is typed as in the free ligand.
            bond_types = [graph.structure.GetBondBetweenAtoms(atom, metal).GetBondType() for metal in bonded_metals]
            sigma_count, charge = sigma_count - len(bonded_metals), charge - bond_types.count(Chem.BondType.SINGLE)
        if (element, sigma_count) in CONFORMER_PARAMETERS.sites:
            electron_count = table.GetNOuterElecs(element) - charge + sigma_count - 6 + (atom in graph.linear_atoms)
            sites[atom] = _PiSite((element, sigma_count), min(max(electron_count, 0), 2))
    # A double bond to an atom without a site, as in a sulfone or an allene, keeps its drawn order.
    excluded = {atom for atom in graph.linear_atoms if graph.bond_orders[atom].max() < 3}
    for atom, neighbor in np.argwhere(graph.bond_orders == 2).tolist():
        if neighbor not in sites or (neighbor in graph.linear_atoms and neighbor in excluded):
            excluded.add(atom)
    return {atom: site for atom, site in sites.items() if atom not in excluded}


def _solve_pi_system(graph: MolecularGraph, system: list[int], sites: list[_PiSite]) -> Array:
    drawn_orders = graph.bond_orders[np.ix_(system, system)]
    bond_weights = (drawn_orders > 0).astype(float)
    for first, second in np.argwhere(drawn_orders == 1).tolist():
        if (system[first], system[second]) not in graph.ring_size_by_bond:
            bond_weights[first, second] = _ROTATABLE_BOND_WEIGHT
    site_types, electron_counts = zip(*sites, strict=True)
    # A slight bias to the drawn Kekulé form breaks the tie where two forms are degenerate.
    initial_orders = 0.6 + 0.1 * (np.minimum(drawn_orders, 2) - 1.5)
    solution = solve_huckel(CONFORMER_PARAMETERS, site_types, bond_weights, sum(electron_counts), initial_orders)
    # Rounded, so that no geometry depends on the last bits from the linear algebra library.
    return np.where(drawn_orders > 0, np.clip(solution.density, 0, 1).round(3), 0.0)
