from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from ocnet.errors import ItemError
from ocnet.film.settings import FilmSettings
from ocnet.film.simulation import packing
from ocnet.film.simulation.anneal import grow_film
from ocnet.film.simulation.defects import measure_closest_contact_angstrom, validate_film
from ocnet.film.state import Film

BENZENE, NAPHTHALENE = "c1ccccc1", "c1ccc2ccccc2c1"
NPD = "c1ccc(N(c2ccc(-c3ccc(N(c4ccccc4)c4cccc5ccccc45)cc3)cc2)c2cccc3ccccc23)cc1"


@pytest.fixture(scope="module")
def benzene(get_force_field):
    return grow_film([get_force_field(BENZENE)], FilmSettings(molecules=32, duration_ps=30))


def test_grow_film_matches_benzene_density(benzene):
    assert len(benzene) == 32
    assert benzene.density_g_cm3 == pytest.approx(0.877, rel=0.1)


def test_grow_film_returns_whole_damped_wrapped_molecules(benzene, get_force_field):
    expected = pdist(get_force_field(BENZENE).geometry.positions_angstrom)
    for molecule in range(len(benzene)):
        # At 300 K these distances fluctuate by 0.15 Å.
        assert pdist(benzene.get_geometry(molecule).positions_angstrom) == pytest.approx(expected, abs=0.05)
    assert ((benzene.centers_angstrom >= 0) & (benzene.centers_angstrom <= benzene.cell_angstrom[0, 0])).all()


def test_validate_film_rejects_void(benzene):
    with pytest.raises(ItemError, match="void"):
        validate_film(replace(benzene, cell_angstrom=benzene.cell_angstrom * 1.8))


def test_validate_film_rejects_threaded_ring(benzene):
    ring = benzene.get_geometry(0).positions_angstrom
    center, (along, _, normal) = ring.mean(axis=0), np.linalg.svd(ring - ring.mean(axis=0))[2]
    angles = np.arange(6)[:, None] * np.pi / 3 + np.pi / 6
    second_ring = [
        center + 1.2 * along + radius * (np.cos(angles) * along + np.sin(angles) * normal) for radius in (1.4, 2.5)
    ]
    threaded = Film(benzene.species, np.zeros(2, dtype=int), np.concatenate([ring, *second_ring]), np.eye(3) * 12)
    with pytest.raises(ItemError, match="threaded"):
        validate_film(threaded)


@given(seed=st.integers(0, 10**6), count=st.integers(8, 30))
def test_scatter_molecules_keeps_clearance(get_force_field, seed, count):
    force_fields = [get_force_field(NAPHTHALENE), get_force_field("CCCCCCCC")]
    species_index = np.arange(count) % 2
    positions, edge = packing.scatter_molecules(
        [force_fields[index] for index in species_index], np.random.default_rng(seed)
    )
    assert (
        measure_closest_contact_angstrom(
            Film(tuple(f.species for f in force_fields), species_index, positions, np.eye(3) * edge)
        )
        > 2.3
    )


@pytest.mark.parametrize(
    ("mass_weights", "counts"), [((50, 50), [62, 38]), ((99.99, 0.01), [99, 1]), ((1, 3), [35, 65])]
)
def test_count_molecules_uses_mass_ratio(get_force_field, mass_weights, counts):
    assert (
        packing.count_molecules([get_force_field(BENZENE), get_force_field(NAPHTHALENE)], mass_weights, 100, 0).tolist()
        == counts
    )


def test_grow_film_increases_count_for_minimum_box(get_force_field):
    film = grow_film([get_force_field(NAPHTHALENE)], FilmSettings(molecules=1, duration_ps=5))
    assert 10 < len(film) < 20
    assert film.cell_angstrom[0, 0] > 13


def test_grow_film_rejects_gas_phase(get_force_field):
    with pytest.raises(ItemError, match="gas"):
        grow_film([get_force_field("C")], FilmSettings(molecules=64, duration_ps=20))


@pytest.mark.slow
def test_grow_film_matches_npd_density(get_force_field):
    assert 1.05 < grow_film([get_force_field(NPD)], FilmSettings(molecules=32, duration_ps=200)).density_g_cm3 < 1.25
