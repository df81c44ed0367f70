from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocnet.errors import ItemError
from ocnet.transport.hops import build_hop_table
from ocnet.transport.marcus import compute_marcus_rate
from ocnet.transport.mobility import compute_disordered_mobility, compute_periodic_mobility
from ocnet.transport.network import HoppingNetwork
from ocnet.transport.settings import TransportSettings
from ocnet.transport.site_energies.disorder import DisorderModel
from ocnet.transport.solvers import master_equation

THERMAL_EV = 0.025852
MASTER, KMC = TransportSettings(), TransportSettings(solver="kmc", hops=6_000_000)


@given(delta_energy_ev=st.floats(-0.3, 0.3))
def test_marcus_rate_obeys_detailed_balance(delta_energy_ev):
    up, down = (compute_marcus_rate(0.01, step, 0.2, 300.0) for step in (delta_energy_ev, -delta_energy_ev))
    assert up / down == pytest.approx(np.exp(-delta_energy_ev / THERMAL_EV), rel=1e-3)


def test_marcus_rate_obeys_golden_rule():
    delta_energy_ev = np.linspace(-1.5, 1.5, 3001)
    assert np.trapezoid(compute_marcus_rate(0.01, delta_energy_ev, 0.2, 300.0), delta_energy_ev) == pytest.approx(
        2 * np.pi * 0.01**2 / 6.58212e-16
    )


@pytest.mark.parametrize("repeat_count", [1, 2, 4])
@pytest.mark.parametrize("field_v_cm", [0.0, 5e5])
@pytest.mark.parametrize("settings", [MASTER, KMC], ids=["master", "kmc"])
def test_solvers_match_exact_lattice_mobility(build_lattice, repeat_count, field_v_cm, settings):
    couplings_ev, spacing_cm = np.array([0.01, 0.02, 0.015]), 1e-7
    if field_v_cm:
        forward, back = (
            compute_marcus_rate(couplings_ev, sign * field_v_cm * spacing_cm, 0.25, 300) for sign in (-1, 1)
        )
        exact = spacing_cm * (forward - back) / field_v_cm
    else:
        exact = spacing_cm**2 * compute_marcus_rate(couplings_ev, 0, 0.25, 300) / THERMAL_EV
    result = compute_periodic_mobility(
        build_lattice(repeat_count, couplings_ev), np.zeros(repeat_count**3), 300, field_v_cm, settings
    )
    assert result.relative_error < 0.1
    assert result.mean_cm2_vs == pytest.approx(exact.mean(), rel=3 * result.relative_error + 1e-5)
    if settings is MASTER:
        assert result.tensor_cm2_vs == pytest.approx(np.diag(exact), rel=1e-5, abs=1e-9)


@given(seed=st.integers(0, 1000))
def test_master_equation_matches_series_resistors_on_chain(seed):
    rng, sites = np.random.default_rng(seed), np.arange(20)
    couplings_ev, energies_ev = 10 ** rng.uniform(-3.5, -1.5, 20), rng.normal(0, 0.08, 20)
    pairs = sites, (sites + 1) % 20, np.outer(sites == 19, [1, 0, 0]), couplings_ev, np.full(20, 0.3)
    chain = HoppingNetwork(np.diag([200.0, 50, 50]), np.outer(sites, [10.0, 0, 0]), *pairs)
    populations = np.exp(-energies_ev / THERMAL_EV) / np.exp(-energies_ev / THERMAL_EV).sum()
    fluxes = populations * compute_marcus_rate(couplings_ev, np.roll(energies_ev, -1) - energies_ev, 0.3, 300)
    result = master_equation.solve_master_equation(build_hop_table(chain, energies_ev, 300, 0, 0)).mobility_cm2_vs
    assert result[0] == pytest.approx(200e-8**2 / (1 / fluxes).sum() / THERMAL_EV, rel=1e-3)


@pytest.fixture(scope="module")
def disordered_cell(build_lattice):
    rng, network = np.random.default_rng(0), build_lattice(8)
    return replace(network, coupling_ev=0.005 * 10 ** rng.normal(0, 0.4, 3 * 512)), rng.normal(0, 0.07, 512)


@pytest.mark.parametrize("field_v_cm", [0.0, 1e5, 1e6])
def test_solvers_agree_within_reported_error(disordered_cell, field_v_cm):
    exact, sampled = (
        compute_periodic_mobility(*disordered_cell, 300, field_v_cm, s)
        for s in (MASTER, TransportSettings(solver="kmc"))
    )
    assert sampled.relative_error < 0.1
    assert sampled.mean_cm2_vs == pytest.approx(exact.mean_cm2_vs, rel=3 * sampled.relative_error)


def test_master_equation_zero_field_is_weak_field_limit(disordered_cell):
    zero, weak = (compute_periodic_mobility(*disordered_cell, 300, field_v_cm, MASTER) for field_v_cm in (0, 10))
    assert weak.tensor_cm2_vs == pytest.approx(zero.tensor_cm2_vs, abs=1e-3 * zero.mean_cm2_vs)


@pytest.mark.parametrize("field_v_cm", [0.0, 3e5])
@pytest.mark.parametrize("settings", [MASTER, KMC], ids=["master", "kmc"])
def test_solvers_give_isolated_site_its_equilibrium_occupancy(build_lattice, field_v_cm, settings):
    connected = build_lattice(1)
    with_isolated_site = replace(connected, centers_angstrom=np.array([[0.0, 0, 0], [5, 5, 5]]))
    reference, result = (
        compute_periodic_mobility(network, np.zeros(len(network)), 300, field_v_cm, settings)
        for network in (connected, with_isolated_site)
    )
    # Both walks use the same random numbers, so the ratio has no noise.
    assert result.mean_cm2_vs == pytest.approx(reference.mean_cm2_vs / 2, rel=1e-6)


def compute_bulk_mobility(network, sigma_ev, sigma_error_ev=0.0, field_v_cm=0.0, min_site_count=4000):
    disorder = DisorderModel(np.zeros(1), sigma_ev, sigma_error_ev)
    species_index = np.zeros(len(network), dtype=int)
    return compute_disordered_mobility(network, species_index, disorder, 300, field_v_cm, MASTER, min_site_count)


def test_disordered_mobility_falls_with_square_of_sigma(build_lattice):
    reduced_sigmas = np.array([0, 2, 3, 4, 5, 6])
    logs = np.log([compute_bulk_mobility(build_lattice(4), sigma * THERMAL_EV).mean_cm2_vs for sigma in reduced_sigmas])
    slope, intercept = np.polyfit(reduced_sigmas**2, logs, 1)
    assert -0.5 < slope < -0.4  # Bässler's (2/3)² is 0.44.
    assert logs == pytest.approx(intercept + slope * reduced_sigmas**2, abs=0.25)


@pytest.mark.parametrize("field_v_cm", [0.0, 4e5])
def test_disordered_mobility_is_independent_of_supercell_size(build_lattice, field_v_cm):
    """At σ = 5.4 kT the equilibrium energy is that of one site in 30 million."""
    small, large = (
        compute_bulk_mobility(build_lattice(4), 0.14, field_v_cm=field_v_cm, min_site_count=site_count)
        for site_count in (3_000, 13_000)
    )
    assert np.log10(small.mean_cm2_vs / large.mean_cm2_vs) == pytest.approx(0, abs=0.1)


def test_kinetic_monte_carlo_rejects_drift_below_noise(disordered_cell):
    with pytest.raises(ItemError, match="increase `hops`"):
        compute_periodic_mobility(*disordered_cell, 300, 0.01, TransportSettings(solver="kmc", hops=100_000))


def test_disordered_mobility_error_covers_sigma_error(build_lattice):
    central, shifted = (compute_bulk_mobility(build_lattice(4), sigma_ev, 0.005) for sigma_ev in (0.1, 0.105))
    assert central.relative_error == pytest.approx(np.log(central.mean_cm2_vs / shifted.mean_cm2_vs), rel=0.15)


def test_disordered_mobility_error_covers_morphology_sampling(build_lattice):
    rng, network = np.random.default_rng(0), build_lattice(4)
    boxes = [replace(network, coupling_ev=0.005 * 10 ** rng.normal(0, 0.5, 3 * 64)) for _ in range(60)]
    results = [compute_bulk_mobility(box, 0.0) for box in boxes]
    reported_error = np.sqrt(np.mean([result.relative_error**2 for result in results]))
    assert reported_error == pytest.approx(np.std(np.log([result.mean_cm2_vs for result in results])), rel=0.4)
