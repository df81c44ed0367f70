from dataclasses import replace

import numpy as np
import pytest

from ocnet.chem.conformer import embed
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import parse_smiles
from ocnet.errors import ItemError
from ocnet.quantum.engines import gfn2 as tight_binding
from ocnet.quantum.engines.gfn2 import Gfn2Surface, compute_single_point


def test_gradient_matches_finite_difference():
    geometry = embed(parse_smiles("O=Cc1cccs1"))
    engine, positions = Gfn2Surface(geometry, accuracy=0.1), geometry.positions_angstrom
    step = np.random.default_rng(0).normal(scale=3e-4, size=positions.shape)
    energy_change = engine.solve(positions + step).energy_ev - engine.solve(positions - step).energy_ev
    assert energy_change == pytest.approx(2 * np.vdot(engine.solve(positions).gradient_ev_angstrom, step), rel=1e-3)


def test_single_point_orbital_energies_are_converged_to_10_mev():
    geometry = embed(parse_smiles("N#Cc1ccc(N)s1"))
    exact = Gfn2Surface(geometry, accuracy=0.01).solve(geometry.positions_angstrom)
    assert compute_single_point(geometry).orbitals.energies_ev == pytest.approx(exact.orbitals.energies_ev, abs=0.01)


@pytest.mark.parametrize(("charge", "occupied"), [(0, 15), (1, 15), (-1, 16), (2, 14)])
def test_single_point_conserves_charge_and_electron_count(charge, occupied):
    point = compute_single_point(replace(embed(parse_smiles("c1ccccc1")), charge=charge))
    assert (point.charges.sum(), point.orbitals.occupied_count) == (pytest.approx(charge, abs=1e-6), occupied)


def test_scf_retries_then_fails_at_iteration_limit(monkeypatch):
    geometry = embed(parse_smiles("O=[N+]([O-])c1ccc(N)cc1"))
    expected = compute_single_point(geometry).energy_ev
    monkeypatch.setattr(tight_binding, "_MAX_ITERATION_COUNT", 2)
    with pytest.raises(ItemError, match="did not converge") as error_info:
        compute_single_point(geometry)
    assert error_info.value.failure.diagnostics.count("Single point calculation failed") == 3

    monkeypatch.undo()
    engine = Gfn2Surface(geometry)
    monkeypatch.setattr(tight_binding, "_TEMPERATURE_SCHEDULES_K", tight_binding._TEMPERATURE_SCHEDULES_K[1:])
    assert engine.solve(geometry.positions_angstrom).energy_ev == pytest.approx(expected, abs=1e-4)


def test_single_point_rejects_coincident_atoms():
    with pytest.raises(ItemError, match="coincide"):
        compute_single_point(Geometry(np.array([6, 8]), np.zeros((2, 3))))
