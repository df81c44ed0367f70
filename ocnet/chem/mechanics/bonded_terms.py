"""Equilibrium bond lengths and angles, and their force constants. They approximate GFN2-xTB's geometries."""

import math

from rdkit import Chem

from ocnet.arrays import Array
from ocnet.chem.connectivity import enumerate_angles
from ocnet.chem.graph import MolecularGraph
from ocnet.chem.mechanics.coordination import find_trans_pairs

TermRows = list[tuple[float, ...]]  # the atoms of a term, then its parameters

# Single-bond radii, for bonds to carbon. Other elements take RDKit's covalent radius.
_RADII_ANGSTROM = {
    1: 0.33,
    5: 0.855,
    6: 0.762,
    7: 0.685,
    8: 0.645,
    9: 0.585,
    14: 1.12,
    15: 1.08,
    16: 1.05,
    17: 0.98,
    32: 1.22,
}
_RADII_ANGSTROM |= {34: 1.20, 35: 1.15, 53: 1.36}
# Single bonds that are not the sum of those radii.
_LENGTHS_ANGSTROM = {
    (5, 7): 1.49,
    (5, 8): 1.41,
    (5, 9): 1.31,
    (7, 7): 1.385,
    (7, 8): 1.385,
    (7, 15): 1.72,
    (7, 16): 1.69,
}
_LENGTHS_ANGSTROM |= {
    (7, 34): 1.85,
    (8, 8): 1.44,
    (8, 14): 1.65,
    (8, 15): 1.66,
    (8, 16): 1.64,
    (6, 77): 2.02,
    (7, 77): 2.08,
}
_LENGTHS_ANGSTROM |= {(8, 77): 2.16, (6, 78): 2.0, (7, 78): 2.02, (8, 78): 2.05, (3, 7): 1.95, (3, 8): 1.78}
_PI_BOND_SHORTENING_ANGSTROM = 0.175
_TRIPLE_BOND_SHORTENING_ANGSTROM = 0.20
# Equilibrium angles by element and neighbor count, outside and inside a π system.
_ANGLES_DEG = {(7, 2): (110, 115), (7, 3): (111, 120), (8, 2): (110, 116), (15, 2): (98, 100), (15, 3): (100, 100)}
_ANGLES_DEG |= {(16, 2): (97, 98), (16, 3): (103, 103), (33, 3): (97, 97), (34, 2): (95, 95), (52, 2): (92, 92)}
_ANGLES_DEG |= {(5, 3): (120, 120), (6, 3): (120, 120), (14, 3): (120, 120)}
_TETRAHEDRAL_DEG = 109.5
_OXO_PAIRS = {(8, 15), (8, 16), (8, 17)}


def build_bond_terms(graph: MolecularGraph, pi_orders: Array, planar_atoms: set[int]) -> TermRows:
    """Return (first, second, k, r₀) for each bond of `graph`, given its `pi_orders` and `planar_atoms`."""
    table, elements = Chem.GetPeriodicTable(), graph.elements
    radii = {element: _RADII_ANGSTROM.get(element) or table.GetRcovalent(element) for element in set(elements)}
    corrections = [_get_radius_correction(graph, atom, atom in planar_atoms) for atom in range(len(graph))]
    rows: TermRows = []
    for first, second in graph.bonds.tolist():
        pair = (min(elements[first], elements[second]), max(elements[first], elements[second]))
        is_metal_bond = first in graph.metals or second in graph.metals
        length = _LENGTHS_ANGSTROM.get(pair) or radii[pair[0]] + radii[pair[1]] + 0.1 * (is_metal_bond and pair[0] == 7)
        order = pi_orders.item(first, second)
        if pair in _OXO_PAIRS and (_is_terminal_oxygen(graph, first) or _is_terminal_oxygen(graph, second)):
            order = 1.0  # The terminal oxygens of a sulfonate or phosphate are equivalent.
        is_triple = graph.bond_orders.item(first, second) == 3
        is_hyperconjugated = pair == (6, 6) and (first in planar_atoms) != (second in planar_atoms)
        length += corrections[first] + corrections[second] - 0.014 * is_hyperconjugated
        length -= _TRIPLE_BOND_SHORTENING_ANGSTROM if is_triple else _PI_BOND_SHORTENING_ANGSTROM * order
        rows.append((first, second, 150 if is_metal_bond else 350 + 250 * order, length))
    return rows


def build_angle_terms(graph: MolecularGraph, planar_atoms: set[int]) -> TermRows:
    """Return (first, vertex, second, k, cos θ₀) for each angle of `graph`, given its `planar_atoms`."""
    small_rings = [set(ring) for ring in graph.rings if len(ring) < 5]
    trans_pairs = {
        atom: find_trans_pairs(graph, atom)
        for atom, adjacent in enumerate(graph.neighbors)
        if len(adjacent) > (1 if atom in graph.metals else 4)
    }
    rows: TermRows = []
    for first, vertex, second in enumerate_angles(graph.neighbors).tolist():
        if vertex_trans_pairs := trans_pairs.get(vertex):
            degrees = 180.0 if (first, second) in vertex_trans_pairs else 90.0
        else:
            degrees = _get_equilibrium_angle(graph, vertex, vertex in planar_atoms)
        hydrogen_count = (graph.elements[first] == 1) + (graph.elements[second] == 1)
        if hydrogen_count and graph.elements[vertex] == 8:
            degrees = 108.0
        elif len(graph.neighbors[vertex]) == 4 and degrees == _TETRAHEDRAL_DEG:
            is_sulfonyl = _is_terminal_oxygen(graph, first) and _is_terminal_oxygen(graph, second)
            degrees = 121.0 if is_sulfonyl else (111.0, _TETRAHEDRAL_DEG, 107.0)[hydrogen_count]
        if small_rings and not vertex_trans_pairs and (rings := [ring for ring in small_rings if vertex in ring]):
            # A small ring narrows its interior angle and widens the exterior ones.
            size = min((len(ring) for ring in rings if first in ring and second in ring), default=0)
            degrees = {3: 60.0, 4: 88.0}.get(size, degrees + (12 if vertex in planar_atoms else 5))
        force_constant = 40.0 if hydrogen_count or vertex_trans_pairs else 65.0
        if degrees < 180:
            force_constant /= math.sin(math.radians(degrees)) ** 2
        rows.append((first, vertex, second, force_constant, math.cos(math.radians(degrees))))
    return rows


def _get_radius_correction(graph: MolecularGraph, atom: int, is_planar: bool) -> float:
    if atom in graph.linear_atoms:
        return -0.055
    if is_planar and graph.elements[atom] == 6:
        return -0.012
    if _is_terminal_oxygen(graph, atom):
        return -0.047
    is_borate = graph.elements[atom] == 5 and len(graph.neighbors[atom]) == 4
    return 0.06 * is_borate


def _get_equilibrium_angle(graph: MolecularGraph, center: int, is_planar: bool) -> float:
    element, adjacent = graph.elements[center], graph.neighbors[center]
    if center in graph.linear_atoms:
        return 180.0
    if center in graph.metals and len(adjacent) < 4:
        return 120.0 if len(adjacent) == 3 else 90.0  # Two donors that are not trans belong to one chelate.
    if element == 8 and len(adjacent) == 2 and graph.metals.intersection(adjacent):
        return 124.0
    return _ANGLES_DEG.get((element, len(adjacent)), (_TETRAHEDRAL_DEG, _TETRAHEDRAL_DEG))[is_planar]


def _is_terminal_oxygen(graph: MolecularGraph, atom: int) -> bool:
    return graph.elements[atom] == 8 and len(graph.neighbors[atom]) == 1
