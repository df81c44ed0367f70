import pytest

from ocnet.chem.molecule import parse_smiles
from ocnet.learn.features.graph_descriptors import compute_graph_features


def test_huckel_descriptors_match_released_values():
    expected = {
        "huckel_homo": -0.4724638,
        "huckel_lumo": 0.3550529,
        "huckel_gap": 0.8275167,
        "huckel_homo_spacing": 0.2766868,
        "huckel_lumo_spacing": 0.4175664,
        "huckel_overlap": 0.7904971,
        "huckel_homo_spread": 2.6495207,
        "huckel_lumo_spread": 1.9253215,
        "huckel_hole_bond_change": 0.3230274,
        "huckel_electron_bond_change": 0.3133622,
        "huckel_excited_bond_change": 0.5127386,
    }
    descriptors = compute_graph_features(parse_smiles("CCN(CC)c1ccc2cc(-c3nc4ccc(Cl)cc4s3)c(=O)oc2c1")).descriptors
    assert {name: descriptors[name] for name in expected} == pytest.approx(expected, abs=1e-6)
