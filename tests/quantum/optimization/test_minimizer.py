from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from ocnet.chem.conformer import embed
from ocnet.chem.connectivity import compute_distance_matrix
from ocnet.chem.molecule import parse_smiles
from ocnet.errors import ItemError
from ocnet.quantum.engines.gfn2 import Gfn2Surface, compute_single_point
from ocnet.quantum.optimization import minimizer
from ocnet.quantum.optimization.corrected_surface import GradientCorrectedSurface
from ocnet.quantum.optimization.internal_coordinates import InternalCoordinates
from ocnet.quantum.optimization.minimizer import minimize_energy, relax_geometry

# A ring, an alkyne, an amine and a chain: every kind of coordinate.
MIXED = embed(parse_smiles("CC#Cc1ccc(NC)s1"))


class CountingSurface(Gfn2Surface):
    call_count = 0

    def solve(self, positions_angstrom):
        self.call_count += 1
        return super().solve(positions_angstrom)


def perturb_geometry(geometry, seed, size_angstrom):
    noise = np.random.default_rng(seed).normal(scale=size_angstrom, size=(len(geometry), 3))
    return geometry.with_positions(geometry.positions_angstrom + noise)


@given(seed=st.integers(0, 1000))
def test_wilson_matrix_matches_finite_difference(seed):
    coordinates = InternalCoordinates.from_geometry(MIXED)
    positions = perturb_geometry(MIXED, seed, 0.1).positions_angstrom
    step = np.random.default_rng(seed + 1).normal(scale=1e-6, size=positions.shape)
    change = coordinates.compute_difference(*(coordinates.evaluate(positions + sign * step)[0] for sign in (1, -1)))
    assert change / 2 == pytest.approx(coordinates.evaluate(positions)[1] @ step.ravel(), abs=1e-12)


@pytest.mark.parametrize("smiles", ["c1ccsc1C#Cc1cccs1", "C=C=C=C", "N#CC#N", "C12C3C4C1C5C2C3C45", "FS(F)(F)(F)(F)C"])
def test_internal_coordinates_span_all_vibrations(smiles):
    geometry = embed(parse_smiles(smiles))
    wilson = InternalCoordinates.from_geometry(geometry).evaluate(geometry.positions_angstrom)[1].toarray()
    assert np.linalg.matrix_rank(wilson, tol=1e-2) >= 3 * len(geometry) - 6


@pytest.mark.parametrize("smiles", ["O=Cc1cccs1", "CC#CC=O", "C[n+]1ccoc1"])
def test_minimizer_matches_scipy_with_fewer_gradients(smiles):
    geometry = perturb_geometry(embed(parse_smiles(smiles)), 0, 0.02)
    engine, exact = CountingSurface(geometry), CountingSurface(geometry, accuracy=1)
    result = minimize_energy(engine, engine.solve(geometry.positions_angstrom)).point

    def compute_energy(flat):
        point = exact.solve(flat.reshape(-1, 3))
        return point.energy_ev, point.gradient_ev_angstrom.ravel()

    reference = minimize(compute_energy, geometry.positions_angstrom.ravel(), jac=True, options={"gtol": 2e-3})
    assert result.energy_ev == pytest.approx(reference.fun, abs=2e-3)
    assert engine.call_count < exact.call_count / 4


def test_relax_geometry_straightens_bent_alkyne():
    geometry = embed(parse_smiles("C#C"))
    bent = geometry.with_positions(np.array([[0.6, 0, 0], [-0.6, 0, 0], [1.4, 0.7, 0], [-1.4, -0.6, 0.3]]))
    distances = compute_distance_matrix(relax_geometry(bent).geometry.positions_angstrom)
    assert distances[2, 3] == pytest.approx(distances[2, 0] + distances[0, 1] + distances[1, 3], abs=2e-3)


def test_relax_geometry_reports_broken_bond():
    with pytest.raises(ItemError, match=r"charge -1 broke a bond \(O–O\)"):
        relax_geometry(replace(embed(parse_smiles("COOC")), charge=-1))


def test_relax_geometry_fails_at_step_limit(monkeypatch):
    monkeypatch.setattr(minimizer, "_MAX_STEP_COUNT", 2)
    with pytest.raises(ItemError, match="did not converge"):
        relax_geometry(perturb_geometry(MIXED, 0, 0.05))


def test_corrected_surface_matches_target_and_finite_difference():
    start = perturb_geometry(MIXED, 0, 0.03)
    target = compute_single_point(replace(start, charge=1))
    corrected = GradientCorrectedSurface(Gfn2Surface(start, accuracy=0.1), target)
    at_origin = corrected.solve(start.positions_angstrom)
    assert at_origin.energy_ev == pytest.approx(target.energy_ev, abs=1e-5)
    assert at_origin.gradient_ev_angstrom == pytest.approx(target.gradient_ev_angstrom, abs=5e-3)

    positions = perturb_geometry(start, 1, 0.1).positions_angstrom
    step = np.random.default_rng(2).normal(scale=1e-4, size=positions.shape)
    energy_change = corrected.solve(positions + step).energy_ev - corrected.solve(positions - step).energy_ev
    assert energy_change == pytest.approx(2 * np.vdot(corrected.solve(positions).gradient_ev_angstrom, step), rel=2e-3)
