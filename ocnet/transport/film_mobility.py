"""The mobilities of a film or crystal, from its couplings. The `mobility` command and the stage both call this."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ocnet.arrays import Array, IntArray
from ocnet.film.cache import NO_CACHE, ArrayCache, Arrays, hash_film
from ocnet.film.state import Film
from ocnet.quantum.couplings.fast import FastMonomer
from ocnet.quantum.couplings.settings import CouplingSettings
from ocnet.quantum.labeling.ionization import Carrier
from ocnet.transport.carrier import compute_carrier_transport
from ocnet.transport.network import HoppingNetwork
from ocnet.transport.reorganization import compute_inner_reorg_ev, get_reorg_source
from ocnet.transport.settings import CARRIERS, MOBILITY_ALGORITHM_VERSION, TENSOR_INDICES, TransportSettings
from ocnet.transport.site_energies.energies import compute_site_energies_ev, solve_film_monomers


def compute_mobility_rows(
    film: Film,
    pair_indices: tuple[IntArray, IntArray, IntArray],
    couplings_ev: Array,
    settings: TransportSettings,
    *,
    monomers: Sequence[FastMonomer] | None = None,
    known_reorg_ev: Mapping[Carrier, Array | float | None] | None = None,
    cache: ArrayCache = NO_CACHE,
) -> list[dict[str, Any]]:
    """Compute the site energies, the reorganization energies and the mobilities of `film`.

    Args:
        film: The film or crystal.
        pair_indices: The `first`, `second` and `shift` arrays of its neighbor pairs.
        couplings_ev: (2, pairs) couplings of the HOMOs, then of the LUMOs.
        settings: The carriers, the conditions and the model.
        monomers: The result of `solve_film_monomers(film)`, if the caller already has it.
        known_reorg_ev: Earlier DFT results for the same species; see `compute_inner_reorg_ev`.
        cache: Stores the site energies and the reorganization energies.

    Returns:
        One row for each carrier and condition, grouped by carrier. A crystal's rows also have the tensor.

    Raises:
        ItemError: The model does not cover the film's elements, or a calculation failed.
    """
    if not film.is_crystalline:
        settings.validate_film_elements(film.atomic_numbers.tolist())
    reorg_ev = compute_inner_reorg_ev(film, settings, known_reorg_ev, cache)

    def compute_energies_ev() -> Arrays:
        return dict(
            compute_site_energies_ev(film, monomers or solve_film_monomers(film), settings.permittivity).items()
        )

    versions = MOBILITY_ALGORITHM_VERSION, CouplingSettings("fast").method
    inputs = hash_film(film), float(settings.permittivity), versions
    if settings.disorder or len(film.species) > 1:
        energies_ev = cache.load_or_compute("site-energies", inputs, compute_energies_ev)
    else:  # All sites have one energy, which cancels in every rate.
        energies_ev = dict.fromkeys(CARRIERS, np.zeros(len(film)))
    pair_species = film.species_index[np.array(pair_indices[:2])]
    rows = []
    for carrier in dict.fromkeys(settings.carriers):
        # One molecule is charged and the other discharged, so each contributes half of its own λ.
        pair_reorg_ev = reorg_ev[carrier][pair_species].mean(axis=0) + settings.outer_reorg_ev
        coupling_ev = couplings_ev[CARRIERS.index(carrier)]
        network = HoppingNetwork(film.cell_angstrom, film.centers_angstrom, *pair_indices, coupling_ev, pair_reorg_ev)
        result = compute_carrier_transport(film, network, energies_ev[carrier], settings)
        for (temperature_k, field_v_cm), mobility in zip(settings.conditions, result.mobilities, strict=True):
            row = {
                "carrier": carrier,
                "temperature_k": temperature_k,
                "field_v_cm": field_v_cm,
                "mobility_cm2_vs": mobility.mean_cm2_vs,
                "error_log10": mobility.relative_error / np.log(10),
                "sigma_ev": result.sigma_ev,
                "sigma_error_ev": result.sigma_error_ev,
                "reorg_ev": float(reorg_ev[carrier][0]),
                "reorg_source": get_reorg_source(carrier, settings),
                "outer_reorg_ev": settings.outer_reorg_ev,
                "density_g_cm3": film.density_g_cm3,
                "method": settings.format_method(carrier),
                "note": "; ".join(result.notes) or None,
            }
            if film.is_crystalline:
                row |= {f"{name}_cm2_vs": mobility.symmetric_cm2_vs[index] for name, index in TENSOR_INDICES.items()}
            rows.append(row)
    return rows
