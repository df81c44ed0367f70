import numpy as np
import pytest

from ocnet.chem.conformer import embed
from ocnet.chem.connectivity import enumerate_angles, enumerate_dihedrals, find_bonds, list_neighbors
from ocnet.chem.geometry import Geometry
from ocnet.chem.graph import MolecularGraph
from ocnet.chem.molecule import parse_smiles


@pytest.mark.parametrize(
    ("distance_angstrom", "rule", "expected"),
    [
        (1.89, {"scale": 1.25}, True),
        (1.91, {"scale": 1.25}, False),
        (1.91, {"tolerance_angstrom": 0.4}, True),
        (1.93, {"tolerance_angstrom": 0.4}, False),
    ],
)
def test_find_bonds_applies_scale_and_tolerance(distance_angstrom, rule, expected):
    carbons = Geometry(np.array([6, 6]), np.array([[0, 0, 0], [distance_angstrom, 0, 0]]))  # radii of 0.76 Å
    assert find_bonds(carbons, **rule).tolist() == [[False, expected], [expected, False]]


@pytest.mark.parametrize(
    ("smiles", "angle_count", "dihedral_count"),
    [("CC", 12, 9), ("c1ccccc1", 18, 24), ("C1CC1", 18, 24), ("[He]", 0, 0)],
)
def test_enumeration_counts_angles_and_dihedrals(smiles, angle_count, dihedral_count):
    molecule = parse_smiles(smiles)
    graph = MolecularGraph.from_molecule(molecule)
    neighbors = list_neighbors(find_bonds(embed(molecule), scale=1.25))
    assert neighbors == graph.neighbors
    assert enumerate_angles(neighbors).shape == (angle_count, 3)
    assert sum(len(enumerate_dihedrals(neighbors[a], a, b, neighbors[b])) for a, b in graph.bonds) == dihedral_count


def test_molecular_graph_distinguishes_chelate_rings_and_counts_hydrogens():
    molecule = parse_smiles("[Ir+3]" + ".[c-]1ccccc1-c1ccccn1" * 3)
    graph = MolecularGraph.from_molecule(molecule, include_hydrogens=False)
    assert (len(graph), graph.hydrogen_counts.sum()) == (37, 24)
    assert sorted(map(len, graph.rings)) == [5] * 3 + [6] * 6
    assert len(graph.covalent_rings) == 6
