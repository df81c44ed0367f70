from dataclasses import replace

import numpy as np
import pytest

from ocnet.film.state import Film, Species
from ocnet.transport.site_energies.disorder import DisorderModel, fit_disorder_model
from ocnet.transport.site_energies.electrostatics import compute_external_potential_v
from ocnet.transport.site_energies.polarization import compute_screening_factor
from ocnet.units import COULOMB_EV_ANGSTROM


@pytest.mark.parametrize("shear", [0, 1])
def test_external_potential_matches_madelung_constant(shear):
    ions = tuple(
        Species(name, np.ones(1, dtype=int), np.ones(1), np.array([q])) for name, q in (("+", 1.0), ("-", -1.0))
    )
    cell = 2.8 * np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0]])
    cell[0] += shear * cell[1]
    salt = Film(ions, np.arange(2), np.array([[0, 0, 0], [2.8, 0, 0]]) + 0.37, cell)
    assert compute_external_potential_v(salt) * 2.8 / COULOMB_EV_ANGSTROM == pytest.approx(
        [-1.747565, 1.747565], rel=1e-3
    )


def test_external_potential_excludes_own_charges(build_dipolar_glass):
    isolated = replace(build_dipolar_glass(1, 0.5), cell_angstrom=40 * np.eye(3))
    assert compute_external_potential_v(isolated) == pytest.approx(0, abs=2e-3)


def compute_mean_potential_v(film):
    return compute_external_potential_v(film).reshape(-1, 2).mean(axis=1) * compute_screening_factor(3)


@pytest.fixture(scope="module")
def small_glasses(build_dipolar_glass):
    """The site energies of boxes of 125 dipoles, and the model fitted to each."""
    films = [build_dipolar_glass(5, 0.5, seed) for seed in range(12)]
    return [
        (energies_ev := compute_mean_potential_v(film), fit_disorder_model(film, energies_ev, 3.0)) for film in films
    ]


def test_disorder_fit_recovers_bulk_sigma_from_small_boxes(small_glasses):
    exact_ev = 2.35 * COULOMB_EV_ANGSTROM * 0.5 / 10**2 * compute_screening_factor(3)  # In vacuum, σ = 2.35·p/a².
    energies_ev, models = zip(*small_glasses, strict=True)
    sigmas_ev = [disorder.sigma_ev for disorder in models]
    assert np.std(energies_ev) < 0.85 * exact_ev
    assert np.mean(sigmas_ev) == pytest.approx(exact_ev, rel=0.07)
    assert np.mean([disorder.sigma_error_ev for disorder in models]) == pytest.approx(np.std(sigmas_ev), rel=0.5)


def test_sampled_offsets_match_correlation_of_large_box(build_dipolar_glass, small_glasses):
    large, rng = build_dipolar_glass(12, 0.5), np.random.default_rng(0)
    sampled_ev = [
        disorder.sample_offsets_ev(large.centers_angstrom, large.cell_angstrom, rng) for _, disorder in small_glasses
    ]

    def compute_structure_function(energies_ev):
        grids = np.reshape(energies_ev, (-1, 12, 12, 12))
        return [np.std([grids - np.roll(grids, sites, axis) for axis in (1, 2, 3)]) for sites in (1, 2, 4)]

    expected = compute_structure_function(compute_mean_potential_v(large))
    assert expected[0] < 0.8 * expected[2]
    assert compute_structure_function(sampled_ev) == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("contact_ev2", [0.0, 0.006])
def test_disorder_fit_recovers_contact_term(build_dipolar_glass, contact_ev2):
    film, rng, true_model = (
        build_dipolar_glass(10, 0.0),
        np.random.default_rng(0),
        DisorderModel(np.zeros(1), 0.1, 0, contact_ev2),
    )
    models = [
        fit_disorder_model(film, true_model.sample_offsets_ev(film.centers_angstrom, film.cell_angstrom, rng), 3.0)
        for _ in range(8)
    ]
    assert np.mean([disorder.sigma_ev for disorder in models]) == pytest.approx(0.1, rel=0.03)
    assert np.mean([disorder.contact_ev2 for disorder in models]) == pytest.approx(contact_ev2, abs=0.0008)


def test_disorder_fit_excludes_dopant_offset_from_sigma(build_dipolar_glass):
    film = build_dipolar_glass(6, 0.0)
    blend = replace(film, species=film.species * 2, species_index=(np.arange(216) % 10 == 0).astype(int))
    model = fit_disorder_model(blend, np.random.default_rng(0).normal(5.5, 0.03, 216) - 0.4 * blend.species_index, 3.0)
    assert model.means_ev == pytest.approx([5.5, 5.1], abs=0.02)
    assert model.sigma_ev == pytest.approx(0.03, abs=0.005)
