"""The site energies of holes and electrons in a film or crystal."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from ocnet.arrays import Array
from ocnet.film.state import Film
from ocnet.quantum.couplings.fast import FastMonomer, solve_monomer
from ocnet.quantum.labeling.ionization import Carrier
from ocnet.transport.site_energies.electrostatics import compute_external_potential_v
from ocnet.transport.site_energies.polarization import compute_polarization_energy_ev, compute_screening_factor


def solve_film_monomers(film: Film) -> list[FastMonomer]:
    """Return the calibrated tight-binding solution of each molecule of `film`, in its own conformation."""
    return [solve_monomer(film.get_geometry(index)) for index in range(len(film))]


def compute_site_energies_ev(film: Film, monomers: Sequence[FastMonomer], permittivity: float) -> dict[Carrier, Array]:
    """Return the (molecules,) energies of each carrier. Both carriers relax towards lower values.

    With V the screened external potential averaged over the orbital, and P < 0 the polarization energy:

        E(hole) = −ε(HOMO) + eV + P        E(electron) = ε(LUMO) − eV + P

    Args:
        film: The film or crystal.
        monomers: The result of `solve_film_monomers(film)`.
        permittivity: Relative permittivity of the material.
    """
    populations = np.hstack([monomer.populations for monomer in monomers])
    potentials_v = np.add.reduceat(populations * compute_external_potential_v(film), film.atom_offsets[:-1], axis=1)
    levels_ev = np.transpose([monomer.levels_ev for monomer in monomers])
    homo_ev, lumo_ev = levels_ev - compute_screening_factor(permittivity) * potentials_v
    # The mixing of near-degenerate orbitals varies erratically with the conformation, and would mask the effect of
    # the packing. The polarization therefore uses the mean population of each species.
    mean_populations = {
        index: np.mean([monomer.populations for monomer in compress(monomers, film.species_index == index)], axis=0)
        for index in np.unique(film.species_index)
    }
    carrier_charges = np.hstack([mean_populations[index] for index in film.species_index])
    hole_polarization_ev, electron_polarization_ev = compute_polarization_energy_ev(film, carrier_charges, permittivity)
    return {"hole": hole_polarization_ev - homo_ev, "electron": electron_polarization_ev + lumo_ev}
