from dataclasses import replace

import numpy as np
import pytest

from ocnet.transport.carrier import compute_carrier_transport
from ocnet.transport.settings import TransportSettings

ORDERED = TransportSettings(disorder=False)


@pytest.mark.parametrize("repeat_count", [1, 3])
@pytest.mark.parametrize("dimension_count", range(4))
def test_network_counts_percolating_dimensions(build_lattice, repeat_count, dimension_count):
    network = build_lattice(repeat_count, np.arange(3) < dimension_count)
    assert network.filter_pairs(network.coupling_ev > 0).count_percolating_dimensions() == dimension_count


def test_network_finite_cluster_across_cell_face_does_not_percolate(build_lattice):
    network = build_lattice(3)
    assert network.filter_pairs(network.shift.any(axis=1)).count_percolating_dimensions() == 0


@pytest.mark.parametrize(
    ("couplings_ev", "note", "is_mobile"),
    [
        ((0.01, 0.01, 0.01), None, True),
        ((0.01, 0.01, 0), "only within layers", True),
        ((0, 0, 0), "do not percolate", False),
        ((0.12, 0.01, 0.01), "J nears λ/2", True),
    ],
)
def test_carrier_transport_notes_violated_assumptions(
    build_lattice, build_dipolar_glass, couplings_ev, note, is_mobile
):
    result = compute_carrier_transport(build_dipolar_glass(3, 0), build_lattice(3, couplings_ev), np.zeros(27), ORDERED)
    assert [note in text for text in result.notes] == ([True] if note else [])
    assert (result.mobilities[0].mean_cm2_vs > 0) == is_mobile


def test_carrier_transport_without_disorder_ignores_site_energies(build_lattice, build_dipolar_glass):
    disordered_ev = np.random.default_rng(0).normal(0, 0.08, 64)
    uniform, ignored, disordered = (
        compute_carrier_transport(build_dipolar_glass(4, 0), build_lattice(4), energies_ev, settings)
        for energies_ev, settings in (
            (np.zeros(64), ORDERED),
            (disordered_ev, ORDERED),
            (disordered_ev, TransportSettings()),
        )
    )
    assert ignored.sigma_ev == 0
    assert ignored.mobilities[0].mean_cm2_vs == pytest.approx(uniform.mobilities[0].mean_cm2_vs)
    assert disordered.mobilities[0].mean_cm2_vs < 0.1 * uniform.mobilities[0].mean_cm2_vs


def test_carrier_transport_treats_lower_dopant_as_trap(build_lattice, build_dipolar_glass):
    film = build_dipolar_glass(4, 0)
    blend = replace(film, species=film.species * 2, species_index=(np.arange(64) == 0).astype(int))
    pure, trapped = (
        compute_carrier_transport(blend, build_lattice(4), -depth * blend.species_index, ORDERED)
        for depth in (0.0, 0.3)
    )
    free_fraction = 1 / (1 + np.exp(0.3 / 0.025852) / 63)
    assert trapped.mobilities[0].mean_cm2_vs == pytest.approx(free_fraction * pure.mobilities[0].mean_cm2_vs, rel=0.15)


@pytest.mark.parametrize(("sigma_ev", "note_count"), [(0.19, 0), (0.21, 1)])
def test_carrier_transport_notes_implausible_disorder(build_lattice, build_dipolar_glass, sigma_ev, note_count):
    crystal = replace(build_dipolar_glass(2, 0), is_crystalline=True)
    result = compute_carrier_transport(
        crystal, build_lattice(2), sigma_ev * (-1.0) ** np.arange(8), TransportSettings()
    )
    assert result.sigma_ev == pytest.approx(sigma_ev)
    assert ["σ exceeds" in note for note in result.notes] == [True] * note_count


def test_carrier_transport_excludes_cocrystal_offset_from_sigma(build_lattice, build_dipolar_glass):
    film = build_dipolar_glass(2, 0)
    cocrystal = replace(film, species=film.species * 2, species_index=np.arange(8) % 2, is_crystalline=True)
    result = compute_carrier_transport(cocrystal, build_lattice(2), 0.5 * cocrystal.species_index, TransportSettings())
    assert result.sigma_ev == 0
