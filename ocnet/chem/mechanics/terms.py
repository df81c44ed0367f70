"""The force field of one molecule. Energies are in kcal/mol; they determine geometries and are never reported."""

from typing import NamedTuple

import numpy as np
from rdkit import Chem

from ocnet.arrays import Array, IntArray
from ocnet.chem.connectivity import enumerate_dihedrals
from ocnet.chem.graph import MolecularGraph
from ocnet.chem.mechanics.bonded_terms import TermRows, build_angle_terms, build_bond_terms
from ocnet.chem.mechanics.pi_bond_orders import compute_pi_bond_orders


class ForceFieldTerms(NamedTuple):
    """The atom indices and the parameters of each kind of term."""

    bonds: IntArray  # (n, 2)
    bond_parameters: Array  # (n, 2): k, r₀ in k·(r − r₀)²
    angles: IntArray  # (n, 3), the vertex in the middle
    angle_parameters: Array  # (n, 2): k, cos θ₀ in k·(cos θ − cos θ₀)², or k·(1 + cos θ) if θ₀ is 180°
    torsions: IntArray  # (n, 4)
    torsion_parameters: Array  # (n, 3): the factors of cos φ, cos 2φ and cos 3φ
    volumes: IntArray  # (n, 4), the center first
    volume_parameters: Array  # (n, 2): k, V₀ in k·(V − V₀)². V₀ = 0 enforces planarity; otherwise |V₀| is a minimum.
    repulsion_ranges: Array  # (atoms, atoms): R in A·(1 − r/R)⁴ for r < R


_PI_BARRIER_KCAL_MOL = 55.0  # of a full π bond; proportional to the square of the π bond order
_VDW_RADII_ANGSTROM = {1: 1.2, 6: 1.7, 7: 1.55, 8: 1.5, 9: 1.45}  # Bondi's; other elements take RDKit's
_REPULSION_RANGE_SCALE = 1.24
_ONE_FOUR_RANGE_SCALE = 0.93
# Preferences that repulsion does not reproduce, as the coefficient of cos φ: positive favors anti.
_TORSION_PREFERENCES = [
    (Chem.MolFromSmarts(smarts), factor)
    for smarts, factor in (
        ("[s,se,o]:c-!@c:[s,se,o]", 0.4),  # oligothiophenes are anti
        ("[nX2]:c-!@c:[nX2]", 2.0),  # free bipyridines are anti
        ("O=C-!@[O,N;!$(N([#6])([#6])[#6])]-[#6]", -2.0),  # esters and amides are Z
        ("[#1][O,N]-!@[#6]=,:[#6;$(*~[#6]=,:[OX1,#7X2]),$(*N=N)]", -2.0),  # the donor of a six-membered hydrogen bond
        ("[OX1,#7X2]=,:[#6,#7]-!@[#6]=,:[#6;$(*-[O,N][#1])]", -2.0),  # and its acceptor
    )
]
_POLAR_HYDROGEN = Chem.MolFromSmarts("[#1;$(*[#7,#8])]")
_ACCEPTOR = Chem.MolFromSmarts("[#8,#7X2]")
_CHALCOGEN = Chem.MolFromSmarts("[s,se]")
_CHIRALITY_SIGNS = {Chem.ChiralType.CHI_TETRAHEDRAL_CCW: 1.0, Chem.ChiralType.CHI_TETRAHEDRAL_CW: -1.0}
_IS_CIS = {Chem.BondStereo.STEREOZ: True, Chem.BondStereo.STEREOCIS: True}
_IS_CIS |= {Chem.BondStereo.STEREOE: False, Chem.BondStereo.STEREOTRANS: False}
_DOUBLE_BOND = Chem.MolFromSmarts("*=*")


def build_terms(graph: MolecularGraph) -> ForceFieldTerms:
    """Parameterize the force field for `graph`, which includes hydrogens."""
    pi_orders, conjugated_atoms = compute_pi_bond_orders(graph)
    unsaturated = (atom for atom, count in enumerate(graph.pi_bond_counts) if count)
    planar_atoms = conjugated_atoms | {atom for atom in unsaturated if graph.elements[atom] < 10}
    bonds = _split_rows(build_bond_terms(graph, pi_orders, planar_atoms), 2, 2)
    angles = _split_rows(build_angle_terms(graph, planar_atoms), 3, 2)
    torsions = _split_rows(_build_torsion_terms(graph, pi_orders, planar_atoms), 4, 3)
    volumes = _split_rows(_build_volume_terms(graph, planar_atoms), 4, 2)
    return ForceFieldTerms(*bonds, *angles, *torsions, *volumes, _compute_repulsion_ranges(graph))


def find_stereo_double_bonds(graph: MolecularGraph) -> list[tuple[int, int, int, int, bool]]:
    """Return the dihedral of each double bond of `graph` with a specified configuration, and whether it is cis."""
    result = []
    for pair in graph.structure.GetSubstructMatches(_DOUBLE_BOND):
        bond = graph.structure.GetBondBetweenAtoms(*pair)
        if bond.GetStereo() in _IS_CIS:
            before, after = bond.GetStereoAtoms()
            result.append((before, bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), after, _IS_CIS[bond.GetStereo()]))
    return result


def _split_rows(rows: TermRows, atom_count: int, parameter_count: int) -> tuple[IntArray, Array]:
    table = np.array(rows, dtype=float).reshape(-1, atom_count + parameter_count)
    return table[:, :atom_count].astype(np.int64), table[:, atom_count:].copy()


def _build_torsion_terms(graph: MolecularGraph, pi_orders: Array, planar_atoms: set[int]) -> TermRows:
    neighbors = graph.neighbors
    rows: TermRows = []
    for first, second in graph.bonds.tolist():
        if len(neighbors[first]) == 1 or len(neighbors[second]) == 1 or {first, second} & graph.linear_atoms:
            continue
        if {first, second} & graph.metals or max(len(neighbors[first]), len(neighbors[second])) > 4:
            continue
        dihedrals = enumerate_dihedrals(neighbors[first], first, second, neighbors[second])
        if first in planar_atoms and second in planar_atoms:
            factors = (0.0, -_PI_BARRIER_KCAL_MOL * pi_orders.item(first, second) ** 2 / 2 / len(dihedrals), 0.0)
        elif any(atom in planar_atoms and len(neighbors[atom]) == 3 for atom in (first, second)):
            continue
        else:
            factors = (0.0, 0.0, (1.3 if graph.elements[first] == graph.elements[second] else 0.8) / len(dihedrals))
        rows += [(*dihedral, *factors) for dihedral in dihedrals]
    rows += _build_linear_chain_torsions(graph, planar_atoms)
    for pattern, factor in _TORSION_PREFERENCES:
        rows += [(*match, factor, 0.0, 0.0) for match in graph.structure.GetSubstructMatches(pattern)]
    rows += [(*atoms, -20.0 if is_cis else 20.0, 0.0, 0.0) for *atoms, is_cis in find_stereo_double_bonds(graph)]
    return rows


def _build_linear_chain_torsions(graph: MolecularGraph, planar_atoms: set[int]) -> TermRows:
    """Return the terms that make the ends of an alkyne coplanar and those of an allene perpendicular."""
    rows: TermRows = []
    remaining = set(graph.linear_atoms)
    while remaining:
        chain = graph.compute_bond_distances(min(remaining), remaining)
        remaining.difference_update(chain)
        ends = [(end, atom) for atom in chain for end in graph.neighbors[atom] if end not in chain]
        if len(ends) == 2 and all(end in planar_atoms for end, _ in ends):
            (first, inner), (second, _) = ends
            factor = -0.15 if graph.bond_orders[first, inner] == 1 else 3.0 if len(chain) % 2 else -3.0
            before, after = ([a for a in graph.neighbors[end] if a not in chain] for end in (first, second))
            rows += [(*dihedral, 0.0, factor, 0.0) for dihedral in enumerate_dihedrals(before, first, second, after)]
    return rows


def _build_volume_terms(graph: MolecularGraph, planar_atoms: set[int]) -> TermRows:
    rows: TermRows = [
        (atom, *graph.neighbors[atom], 3.0, 0.0) for atom in planar_atoms if len(graph.neighbors[atom]) == 3
    ]
    for center, adjacent in enumerate(graph.neighbors):
        if len(adjacent) > 2 and center not in planar_atoms:
            atom = graph.structure.GetAtomWithIdx(center)
            if sign := _CHIRALITY_SIGNS.get(atom.GetChiralTag()):
                a, b, c, *last = (bond.GetOtherAtomIdx(center) for bond in atom.GetBonds())
                triples = [(a, b, c), *[triple for d in last for triple in ((b, a, d), (a, c, d), (c, b, d))]]
                rows += [(center, *triple, 30.0, 0.7 * sign) for triple in triples]
    return rows


def _compute_repulsion_ranges(graph: MolecularGraph) -> Array:
    table = Chem.GetPeriodicTable()
    radius = {element: _VDW_RADII_ANGSTROM.get(element) or table.GetRvdw(element) for element in set(graph.elements)}
    radii = _REPULSION_RANGE_SCALE * np.array([radius[element] for element in graph.elements])
    radii[list(graph.metals)] = 1.5
    repulsion_ranges = radii[:, None] + radii
    # Hydrogen and chalcogen bonds bring these atoms closer than the sum of their van der Waals radii.
    acceptors = [atom for (atom,) in graph.structure.GetSubstructMatches(_ACCEPTOR)]
    for pattern, scale in ((_POLAR_HYDROGEN, 0.55), (_CHALCOGEN, 0.75)):
        if acceptors and (donors := [atom for (atom,) in graph.structure.GetSubstructMatches(pattern)]):
            repulsion_ranges[np.ix_(donors, acceptors)] *= scale
            repulsion_ranges[np.ix_(acceptors, donors)] *= scale
    within_one = graph.adjacency.astype(np.float32) + np.eye(len(graph), dtype=np.float32)
    within_two = within_one @ within_one
    repulsion_ranges[within_two @ within_one > 0] *= _ONE_FOUR_RANGE_SCALE
    repulsion_ranges[within_two > 0] = 0
    return repulsion_ranges
