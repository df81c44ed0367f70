import itertools
from dataclasses import replace

import numpy as np
import pytest

from ocnet.chem.molecule import parse_smiles
from ocnet.film.forcefield.parameterize import build_force_field
from ocnet.film.state import Film
from ocnet.transport.site_energies.energies import compute_site_energies_ev, solve_film_monomers
from ocnet.units import COULOMB_EV_ANGSTROM


def build_film(smiles_list, centers_angstrom, edge_angstrom):
    force_fields = [build_force_field(parse_smiles(smiles)) for smiles in smiles_list]
    positions = np.concatenate([force_field.geometry.positions_angstrom for force_field in force_fields])
    species = tuple(force_field.species for force_field in force_fields)
    film = Film(species, np.arange(len(species)), positions, edge_angstrom * np.eye(3))
    return film.with_centers(np.array(centers_angstrom, dtype=float))


def compute_energies_ev(film, permittivity):
    return compute_site_energies_ev(film, solve_film_monomers(film), permittivity)


def test_site_energies_in_blend_trap_holes_on_donor_and_electrons_on_acceptor():
    film = build_film(["c1ccccc1", "Nc1ccc(N)cc1", "N#Cc1ccc(C#N)cc1"], 12 * np.eye(3), 24)
    energies_ev = compute_energies_ev(film, 3.0)
    host_ev, donor_ev, acceptor_ev = energies_ev["hole"]
    assert donor_ev + 1 < host_ev < acceptor_ev - 0.3  # Measured ionization energies: 6.9, 9.2 and 10.1 eV.
    host_ev, donor_ev, acceptor_ev = energies_ev["electron"]
    assert acceptor_ev + 1 < min(host_ev, donor_ev)


@pytest.mark.parametrize(("permittivity", "screening"), [(1.0, 1.0), (4.0, 0.5)])
def test_site_energies_near_positive_end_of_dipole_favor_electrons(permittivity, screening):
    film = build_film(["C=C", "C#N"], [[0, 0, 0], [0, 0, 0]], 40)
    dipole = film.species[1].charges_e @ film.get_geometry(1).positions_angstrom
    magnitude = np.linalg.norm(dipole)
    probe, source = film.species
    # The dipole term is odd in both the side and the sign of the charges. Polarization, which is even in the charges,
    # and the quadrupole, which is even in the side, cancel in this average.
    shifts_ev = {"hole": 0.0, "electron": 0.0}
    for side, sign in itertools.product((1, -1), repeat=2):
        variant = replace(film, species=(probe, replace(source, charges_e=sign * source.charges_e)))
        variant = variant.with_centers(np.outer([side * 10, 0], dipole / magnitude))
        for carrier, energies_ev in compute_energies_ev(variant, permittivity).items():
            shifts_ev[carrier] += side * sign * energies_ev[0] / 4
    # The second term is the uniform field of the periodic images.
    potential_v = screening * COULOMB_EV_ANGSTROM * magnitude * (1 / 10**2 - 4 * np.pi / 3 * 10 / 40**3)
    assert shifts_ev == pytest.approx({"hole": potential_v, "electron": -potential_v}, rel=0.05)


def test_site_energies_are_lowered_by_polarization_for_both_carriers(blend_film):
    uncharged = tuple(replace(species, charges_e=0 * species.charges_e) for species in blend_film.species)
    film = replace(blend_film, species=uncharged)
    monomers = solve_film_monomers(film)
    vacuum_ev, solid_ev = (compute_site_energies_ev(film, monomers, permittivity) for permittivity in (1.0, 3.0))
    homo_ev, lumo_ev = np.transpose([monomer.levels_ev for monomer in monomers])
    assert vacuum_ev["hole"] == pytest.approx(-homo_ev)
    assert vacuum_ev["electron"] == pytest.approx(lumo_ev)
    for carrier in ("hole", "electron"):  # Polarization energies of acene solids are about 1 eV.
        assert solid_ev[carrier] - vacuum_ev[carrier] == pytest.approx(-1.0, abs=0.3)
