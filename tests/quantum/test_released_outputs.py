"""Regression tests against the outputs of commit bcf08f1. A larger change needs a new algorithm version."""

import json
from pathlib import Path

import numpy as np
import pytest

from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import parse_smiles
from ocnet.quantum.couplings.settings import CouplingSettings
from ocnet.quantum.engines.gfn2 import compute_single_point
from ocnet.quantum.labeling.properties import build_single_point_label
from ocnet.quantum.labels import LabelSettings, label
from ocnet.quantum.reorganisation import REORGANIZATION_METHOD, compute_reorganization_energies
from ocnet.workflows.pair_couplings import compute_couplings, compute_dimer_columns

RELEASED = json.loads((Path(__file__).parent / "fixtures/released_outputs.json").read_text())


def build_geometry(record):
    return Geometry(np.array(record["atomic_numbers"]), np.array(record["positions_angstrom"]), record["charge"])


def assert_label_matches(result, record, tolerance):
    for name, expected in record["properties"].items():
        scale = 3 if name == "dipole_debye" else 1
        assert result.properties[name] == pytest.approx(expected, abs=scale * tolerance), name
    for name, expected in record["atom_properties"].items():
        assert result.atom_properties[name] == pytest.approx(expected, abs=tolerance / 4), name


@pytest.mark.parametrize("record", RELEASED["labels"], ids=lambda record: f"{record['method']} {record['smiles']}")
def test_label_matches_released_output(record):
    settings = LabelSettings(**record["settings"])
    result = label(parse_smiles(record["smiles"]), settings, build_geometry(record["geometry"]))
    assert settings.method == record["method"]
    # The recorded values carry the convergence error of their SCF and of their minimization.
    assert_label_matches(result, record, tolerance=0.01)


@pytest.mark.parametrize("record", [record for record in RELEASED["labels"] if record["settings"]["level"] == "fast"])
def test_single_point_label_from_xtb_matches_released_output(record):
    result = build_single_point_label(compute_single_point(build_geometry(record["geometry"])))
    assert_label_matches(result, record, tolerance=1e-4)


@pytest.mark.parametrize("record", RELEASED["couplings"], ids=lambda record: record["level"])
def test_coupling_matches_released_output(record):
    settings = CouplingSettings(record["level"])
    tolerance = 1e-3 if record["level"] == "dft" else 1e-4  # DFT's is that of its SCF.
    first, second = map(build_geometry, record["monomers"])
    (result,) = compute_couplings([first, second], np.array([0]), np.array([1]), np.zeros((1, 3)), settings)
    assert settings.method == record["method"]
    assert result.to_columns() == pytest.approx(record["columns"], rel=tolerance)
    columns = compute_dimer_columns(first, second, settings)
    assert {name: columns[name] for name in record["columns"]} == pytest.approx(record["columns"], rel=tolerance)


@pytest.mark.parametrize("record", RELEASED["reorganization"], ids=lambda record: record["method"])
def test_reorganization_energies_match_released_output(record):
    result = compute_reorganization_energies(build_geometry(record["geometry"]), ["hole", "electron"])
    assert record["method"] == REORGANIZATION_METHOD
    assert result == pytest.approx(record["energies_ev"], abs=1e-4)
