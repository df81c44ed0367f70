from dataclasses import replace

import numpy as np
import pytest
from rdkit.Chem import AllChem, Conformer, Mol

from ocnet.chem.conformer import embed
from ocnet.chem.molecule import parse_smiles
from ocnet.quantum.engines.native_gfn2.surface import NativeGfn2Surface
from ocnet.quantum.labels import LabelSettings, label
from ocnet.quantum.optimization.minimizer import minimize_energy
from ocnet.quantum.optimization.saddle_points import escape_saddle_points, find_stable_minimum, has_symmetry

BIPHENYL = "c1ccc(cc1)-c1ccccc1"


def set_biaryl_torsions(smiles, degrees):
    molecule = parse_smiles(smiles)
    geometry, graph = embed(molecule), Mol(molecule.graph)
    conformer = Conformer(len(geometry))
    conformer.SetPositions(geometry.positions_angstrom)
    conformer = graph.GetConformer(graph.AddConformer(conformer, assignId=True))
    for atoms in graph.GetSubstructMatches(AllChem.MolFromSmarts("aa-!@aa")):
        AllChem.SetDihedralDeg(conformer, *atoms, degrees)
    positions = conformer.GetPositions() - conformer.GetPositions().mean(axis=0)
    if degrees == 0:  # Exactly planar, as in a drawing or a crystal.
        positions = positions @ np.linalg.svd(positions)[2].T * [1, 1, 0]
    return geometry.with_positions(positions)


def relax_without_escape(geometry):
    surface = NativeGfn2Surface(geometry)
    return surface, minimize_energy(surface, surface.solve(geometry.positions_angstrom))


@pytest.mark.parametrize(("smiles", "degrees"), [(BIPHENYL, 0), (BIPHENYL, 90), ("c1ccc(cc1)-c1ccc(cc1)-n1cccc1", 0)])
def test_escape_reaches_twisted_minimum_from_symmetric_start(smiles, degrees):
    expected_ev = relax_without_escape(set_biaryl_torsions(smiles, 40))[1].point.energy_ev
    surface, saddle = relax_without_escape(set_biaryl_torsions(smiles, degrees))
    assert saddle.point.energy_ev > expected_ev + 0.02
    assert escape_saddle_points(surface, saddle).point.energy_ev == pytest.approx(expected_ev, abs=2e-3)


def test_escape_returns_stable_minimum_unchanged():
    surface, minimum = relax_without_escape(embed(parse_smiles("c1ccc2ccccc2c1")))
    assert escape_saddle_points(surface, minimum) is minimum


def test_stable_minimum_of_aniline_is_pyramidal():
    start = embed(parse_smiles("Nc1ccccc1"))
    positions = find_stable_minimum(NativeGfn2Surface(start), start).point.geometry.positions_angstrom
    centered = positions - positions.mean(axis=0)
    assert np.abs(centered @ np.linalg.svd(centered)[2][2]).max() > 0.1


def test_label_from_planar_biphenyl_matches_twisted_start():
    planar, twisted = (
        label(parse_smiles(BIPHENYL), LabelSettings("xtb"), set_biaryl_torsions(BIPHENYL, degrees)).properties
        for degrees in (0, 40)
    )
    assert planar["electron_reorg_ev"] == pytest.approx(0.533, abs=0.01)  # 0.318 on the saddle point
    assert planar["gap_ev"] == pytest.approx(twisted["gap_ev"], abs=0.02)


def test_label_lets_ion_of_symmetric_molecule_break_symmetry():
    molecule = parse_smiles("Fc1c(F)c(F)c(F)c(F)c1F")
    result = label(molecule, LabelSettings("xtb"))
    surface, saddle = relax_without_escape(replace(result.geometry, charge=-1))
    planar_relaxation_ev = surface.solve(result.geometry.positions_angstrom).energy_ev - saddle.point.energy_ev
    assert result.properties["electron_reorg_ev"] > 2 * planar_relaxation_ev + 0.1


@pytest.mark.parametrize(("smiles", "expected"), [("O=Cc1cccs1", True), (BIPHENYL, True), ("CC(N)c1ccccc1F", False)])
def test_has_symmetry_detects_planes_and_equivalent_atoms(smiles, expected):
    assert has_symmetry(relax_without_escape(embed(parse_smiles(smiles)))[1].point.geometry) == expected
