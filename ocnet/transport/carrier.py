"""One carrier's mobility at each temperature and field, from its hopping network and site energies."""

from dataclasses import dataclass

import numpy as np

from ocnet.arrays import Array
from ocnet.film.state import Film
from ocnet.transport.mobility import MobilityTensor, compute_disordered_mobility, compute_periodic_mobility
from ocnet.transport.network import HoppingNetwork
from ocnet.transport.settings import TransportSettings
from ocnet.transport.site_energies.disorder import DisorderModel, compute_species_means, fit_disorder_model

_MIN_COUPLING_EV = 1e-6
_PERCOLATION_THRESHOLD_EV = 1e-4
_MAX_STRONG_PAIR_FRACTION = 0.01
_MAX_PLAUSIBLE_SIGMA_EV = 0.2


@dataclass(frozen=True, eq=False)
class CarrierTransport:
    """One carrier's mobilities, and the energetic disorder σ that they were computed with."""

    mobilities: list[MobilityTensor]  # in the order of `TransportSettings.conditions`
    sigma_ev: float
    sigma_error_ev: float
    notes: list[str]  # assumptions of the hopping model that the network violates


def compute_carrier_transport(
    film: Film, network: HoppingNetwork, energies_ev: Array, settings: TransportSettings
) -> CarrierTransport:
    """Compute the mobility at every condition of `settings`.

    Args:
        film: The film or crystal. A crystal is periodic; a film's site energies are resampled over a larger box.
        network: The carrier's couplings and reorganization energies.
        energies_ev: (molecules,) site energies. Without `settings.disorder`, only each species' mean is used.
        settings: The conditions and the solver.

    Raises:
        ItemError: The solver did not converge.
    """
    notes = _list_model_warnings(network)
    network = network.filter_pairs(network.coupling_ev > _MIN_COUPLING_EV)
    if not settings.disorder:
        disorder = DisorderModel(compute_species_means(energies_ev, film.species_index), 0.0)
        energies_ev = disorder.means_ev[film.species_index]
    elif film.is_crystalline:
        means_ev = compute_species_means(energies_ev, film.species_index)
        disorder = DisorderModel(means_ev, float(np.std(energies_ev - means_ev[film.species_index])))
    else:
        disorder = fit_disorder_model(film, energies_ev, settings.permittivity)
    if disorder.sigma_ev > _MAX_PLAUSIBLE_SIGMA_EV:
        notes.append(f"σ exceeds {_MAX_PLAUSIBLE_SIGMA_EV:g} eV, where the mobility can be too low by many decades")

    def compute_mobility(temperature_k: float, field_v_cm: float) -> MobilityTensor:
        if film.is_crystalline:
            return compute_periodic_mobility(network, energies_ev, temperature_k, field_v_cm, settings)
        return compute_disordered_mobility(network, film.species_index, disorder, temperature_k, field_v_cm, settings)

    if network.count_percolating_dimensions():
        mobilities = [compute_mobility(*condition) for condition in settings.conditions]
    else:
        mobilities = [MobilityTensor(np.zeros((3, 3)), 0.0)] * len(settings.conditions)
    return CarrierTransport(mobilities, disorder.sigma_ev, disorder.sigma_error_ev, notes)


def _list_model_warnings(network: HoppingNetwork) -> list[str]:
    warnings = []
    coupled_network = network.filter_pairs(network.coupling_ev >= _PERCOLATION_THRESHOLD_EV)
    if (dimension_count := coupled_network.count_percolating_dimensions()) < 3:
        extent = ("do not percolate", "percolate only along chains", "percolate only within layers")[dimension_count]
        warnings.append(f"pairs coupled by {1000 * _PERCOLATION_THRESHOLD_EV:g} meV or more {extent}")
    # The barrier (λ − 2J)²/4λ vanishes at J = λ/2, and is down to a quarter at λ/4.
    ratios = network.coupling_ev / network.reorg_ev
    if (strong_count := np.count_nonzero(ratios > 0.25)) > _MAX_STRONG_PAIR_FRACTION * len(ratios):
        warnings.append(
            f"J nears λ/2, where hopping no longer holds: {strong_count / len(ratios):.0%} of pairs have J > λ/4,"
            f" up to {ratios.max():.2f} λ"
        )
    return warnings
