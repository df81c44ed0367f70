from dataclasses import replace

import numpy as np
import pytest

from ocnet.film.state import Film, Species
from ocnet.transport.site_energies.polarization import compute_polarization_energy_ev, compute_screening_factor
from ocnet.units import COULOMB_EV_ANGSTROM

ATOM = Species("atom", np.array([6]), np.ones(1), np.zeros(1))


def build_cubic_lattice(repeat_count, spacing_angstrom=4.0):
    positions = spacing_angstrom * np.indices((repeat_count,) * 3).reshape(3, -1).T
    return Film((ATOM,), np.zeros(len(positions), dtype=int), positions, spacing_angstrom * repeat_count * np.eye(3))


def compute_polarizability(permittivity):
    """Return the Clausius–Mossotti value for one site of a cubic lattice with a spacing of 1."""
    return 3 / (4 * np.pi) * (permittivity - 1) / (permittivity + 2)


@pytest.mark.parametrize("permittivity", [2, 3, 4])
def test_screening_factor_matches_self_consistent_dipoles(permittivity):
    sites = np.indices((11, 11, 11)).reshape(3, -1).T - 5.0
    radii = np.linalg.norm(sites, axis=1)
    sites, radii = sites[(radii > 0) & (radii <= 5)], radii[(radii > 0) & (radii <= 5)]
    vacuum_field = sites / radii[:, None] ** 3
    separations = sites[:, None] - sites
    lengths = (np.linalg.norm(separations, axis=2) + np.diag(np.full(len(sites), np.inf)))[..., None, None]
    coupling = 3 * separations[..., None] * separations[..., None, :] / lengths**5 - np.eye(3) / lengths**3
    coupling = coupling.swapaxes(1, 2).reshape(vacuum_field.size, vacuum_field.size)
    local_field = np.linalg.solve(
        np.eye(vacuum_field.size) - compute_polarizability(permittivity) * coupling, vacuum_field.ravel()
    ).reshape(-1, 3)
    ratios = np.sum(local_field * vacuum_field, axis=1) / np.sum(vacuum_field**2, axis=1)
    assert ratios[radii < 4].mean() == pytest.approx(compute_screening_factor(permittivity), rel=0.06)


@pytest.mark.parametrize("repeat_count", [1, 3])
def test_polarization_energy_matches_cubic_lattice_sum(repeat_count):
    exact_ev = (
        -COULOMB_EV_ANGSTROM / 4.0 * compute_screening_factor(3) * compute_polarizability(3) * 16.5323 / 2
    )  # Σ 1/r⁴ is 16.5323.
    assert compute_polarization_energy_ev(
        build_cubic_lattice(repeat_count), np.ones((1, repeat_count**3)), 3
    ) == pytest.approx(exact_ev, rel=0.01)


def test_polarization_energy_is_weaker_beside_vacancy():
    perfect = build_cubic_lattice(6)
    with_vacancy = replace(
        perfect, species_index=perfect.species_index[:-1], positions_angstrom=perfect.positions_angstrom[1:]
    )
    (energies_ev,) = compute_polarization_energy_ev(with_vacancy, np.ones((1, 215)), 3)
    one_neighbor_ev = COULOMB_EV_ANGSTROM / 4.0 * compute_screening_factor(3) * compute_polarizability(3) / 2
    assert energies_ev[0] - energies_ev.min() == pytest.approx(one_neighbor_ev, rel=0.01)
