import copy

import numpy as np
import openmm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ocnet.film.settings import FilmSettings
from ocnet.film.simulation.anneal import prepare_melt_quench
from ocnet.film.simulation.cpu_nonbonded import replace_nonbonded_force


def compute_energy_and_forces(system, positions_nm, edge_nm):
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), openmm.Platform.getPlatformByName("Reference"))
    context.setPeriodicBoxVectors(*np.eye(3) * edge_nm)
    context.setPositions(positions_nm)
    state = context.getState(energy=True, forces=True)
    energy = state.getPotentialEnergy().value_in_unit(openmm.unit.kilojoule_per_mole)
    return energy, state.getForces(asNumpy=True).value_in_unit(openmm.unit.kilojoule_per_mole / openmm.unit.nanometer)


def assert_matches_openmm(start, scale):
    film, rng = start.dilute_film, np.random.default_rng(0)
    edge_angstrom = scale * film.cell_angstrom[0, 0]
    film = film.with_centers(scale * film.centers_angstrom + edge_angstrom * rng.integers(-3, 4, (len(film), 3)))
    system = copy.deepcopy(start.system)
    replace_nonbonded_force(system, film)
    (energy, forces), (expected_energy, expected_forces) = (
        compute_energy_and_forces(candidate, film.positions_angstrom / 10, edge_angstrom / 10)
        for candidate in (system, start.system)
    )
    assert energy == pytest.approx(expected_energy, rel=1e-5, abs=0.01)
    np.testing.assert_allclose(forces, expected_forces, rtol=1e-4, atol=1e-5 * abs(expected_forces).max() + 0.01)


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), molecule_count=st.integers(1, 60), scale=st.floats(0.8, 1.0))
def test_cpu_nonbonded_matches_openmm_reference(get_force_field, seed, molecule_count, scale):
    force_fields = [get_force_field("Nc1ccccc1[N+](=O)[O-]"), get_force_field("CCCCCCCC")]
    assert_matches_openmm(prepare_melt_quench(force_fields, FilmSettings(molecule_count, seed=seed), (1, 1)), scale)


def test_cpu_nonbonded_matches_openmm_reference_on_several_threads(get_force_field):
    platform = openmm.Platform.getPlatformByName("CPU")
    previous = platform.getPropertyDefaultValue("Threads")
    platform.setPropertyDefaultValue("Threads", "3")
    try:
        assert_matches_openmm(prepare_melt_quench([get_force_field("CCCCCCCC")], FilmSettings(128)), 0.9)
    finally:
        platform.setPropertyDefaultValue("Threads", previous)


@pytest.mark.parametrize(
    ("value", "edge_nm", "reason"), [(np.nan, 3.0, "NaN"), (0.0, 1.0, "twice the nonbonded cutoff")]
)
def test_cpu_nonbonded_raises_for_invalid_state(get_force_field, value, edge_nm, reason):
    start = prepare_melt_quench([get_force_field("CCCCCCCC")], FilmSettings(20))
    replace_nonbonded_force(start.system, start.dilute_film)
    with pytest.raises(openmm.OpenMMException, match=reason):
        compute_energy_and_forces(start.system, start.dilute_film.positions_angstrom / 10 + value, edge_nm)
