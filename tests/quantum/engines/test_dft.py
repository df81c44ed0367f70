import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from ocnet.chem.conformer import embed
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import from_geometry, parse_smiles
from ocnet.errors import ItemError
from ocnet.quantum.engines.dft import DftSettings, build_kohn_sham, build_memory_environment, build_mole, converge_scf
from ocnet.quantum.engines.gfn2 import Gfn2Surface
from ocnet.quantum.optimization.dft_refinement import DftSurface
from ocnet.quantum.reorganisation import compute_reorganization_energies, truncate_alkyl_chains

WATER = Geometry(np.array([8, 1, 1]), np.array([[0, 0, 0], [0.76, 0.59, 0], [-0.76, 0.59, 0]]))


@pytest.mark.parametrize("basis", ["6-31g*", "6-31G(d,p)", "def2-tzvp", "lanl2dz"])
def test_build_mole_covers_explicit_electrons_of_every_element(basis):
    numbers = np.array([1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 32, 34, 35, 53, 77])
    mole = build_mole(Geometry(numbers, np.outer(range(len(numbers)), [3.0, 0, 0])), DftSettings(basis=basis))
    assert mole.atom_charges().tolist() == [*numbers[:-2], 25, 17]
    for atom, number in enumerate(numbers[:-2]):
        assert max(mole.bas_exp(shell).max() for shell in mole.atom_shell_ids(atom)) > number**2


def test_dft_gradient_matches_finite_difference_with_core_potentials():
    geometry = Geometry(np.array([77, 53, 1, 1]), np.array([[0, 0, 0], [2.6, 0, 0], [0, 1.55, 0], [0, 0, 1.55]]))
    surface = DftSurface(geometry, Gfn2Surface(geometry), partial(build_kohn_sham, settings=DftSettings("pbe")))
    step = np.array([[0, 0, 0], [0.02, 0, 0], [0, 0.02, 0], [0, 0, 0]])
    first, second = (surface.solve(geometry.positions_angstrom + shift * step) for shift in (2, 3))
    expected_change_ev = np.vdot(first.gradient_ev_angstrom + second.gradient_ev_angstrom, step) / 2
    assert second.energy_ev - first.energy_ev == pytest.approx(expected_change_ev, rel=0.03)


def test_converge_scf_falls_back_to_second_order_then_fails():
    settings = DftSettings("pw91", "3-21g")
    expected = converge_scf(build_kohn_sham(WATER, settings)).e_tot
    assert converge_scf(build_kohn_sham(WATER, settings).set(max_cycle=3)).e_tot == pytest.approx(expected, abs=1e-5)
    with pytest.raises(ItemError, match="did not converge"):
        converge_scf(build_kohn_sham(WATER, settings).set(max_cycle=1, conv_tol=1e-14))


@pytest.mark.parametrize(
    ("smiles", "core"),
    [
        ("CCCCC(CC)Cn1c(C(C)(C)C)ccc1OCCC", "COc1ccc(C)n1C"),
        ("CCCC1(CCC)c2ccccc2-c2ccccc21", "c1ccc2c(c1)Cc1ccccc1-2"),
        ("c1ccccc1C1CCCCC1", "c1ccccc1C1CCCCC1"),
        ("CCC", "C"),
    ],
)
def test_truncate_alkyl_chains_keeps_rings(smiles, core):
    assert from_geometry(truncate_alkyl_chains(embed(parse_smiles(smiles))))[0] == parse_smiles(core)


def test_reorganization_energy_of_thiophene_matches_full_dft_relaxation():
    # The dft level gives 0.40 eV. GFN2 alone ionizes the wrong orbital.
    assert compute_reorganization_energies(embed(parse_smiles("c1ccsc1")), ["hole"]) == {
        "hole": pytest.approx(0.40, rel=0.15)
    }


@pytest.mark.slow
@pytest.mark.parametrize(("smiles", "expected_ev"), [("c1ccc2ccccc2c1", 0.185), ("c1ccc2cc3ccccc3cc2c1", 0.138)])
def test_reorganization_energies_of_acenes_match_literature(smiles, expected_ev):
    assert compute_reorganization_energies(embed(parse_smiles(smiles)), ["hole"])["hole"] == pytest.approx(
        expected_ev, rel=0.1
    )


def test_memory_environment_sets_pyscf_limit():
    code = "from pyscf import gto; print(gto.M(atom='He').RHF().density_fit().with_df.max_memory)"
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | build_memory_environment(28))
    assert float(output) == 21_000
    assert build_memory_environment(0) == {}
