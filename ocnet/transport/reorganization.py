"""The inner-sphere reorganization energy λ of each species of a film or crystal."""

from collections.abc import Mapping

import numpy as np

from ocnet.arrays import Array
from ocnet.chem.conformer import embed
from ocnet.chem.molecule import Molecule
from ocnet.film.cache import NO_CACHE, ArrayCache
from ocnet.film.state import Film
from ocnet.quantum.labeling.ionization import Carrier
from ocnet.quantum.reorganisation import REORGANIZATION_METHOD, compute_reorganization_energies
from ocnet.transport.settings import TransportSettings

_OVERRIDE_SOURCE = "given"


def compute_inner_reorg_ev(
    film: Film,
    settings: TransportSettings,
    known_reorg_ev: Mapping[Carrier, Array | float | None] | None = None,
    cache: ArrayCache = NO_CACHE,
) -> dict[Carrier, Array]:
    """Return the (species,) array of λ for each carrier of `settings`.

    Args:
        film: The film or crystal.
        settings: A λ set here applies to every species.
        known_reorg_ev: Results of an earlier DFT calculation, which spare a new one. An entry is ignored unless it
            has one value for each species.
        cache: Stores the DFT results.

    Raises:
        ItemError: The DFT calculation failed, or the molecule is too large for it.
    """
    result = {}
    for carrier in settings.carriers:
        if override_ev := settings.get_reorg_override_ev(carrier):
            result[carrier] = np.full(len(film.species), override_ev)
        elif (known_ev := (known_reorg_ev or {}).get(carrier)) is not None and np.size(known_ev) == len(film.species):
            result[carrier] = np.atleast_1d(known_ev)
    if missing := [carrier for carrier in dict.fromkeys(settings.carriers) if carrier not in result]:
        computed_ev = [_compute_species_reorg_ev(film, index, missing, cache) for index in range(len(film.species))]
        result |= {carrier: np.array([species_ev[carrier] for species_ev in computed_ev]) for carrier in missing}
    return result


def get_reorg_source(carrier: Carrier, settings: TransportSettings) -> str:
    """Return the level of theory of the λ of `carrier`, or "given" if `settings` overrides it."""
    return REORGANIZATION_METHOD if settings.get_reorg_override_ev(carrier) is None else _OVERRIDE_SOURCE


def _compute_species_reorg_ev(
    film: Film, species_index: int, carriers: list[Carrier], cache: ArrayCache
) -> dict[str, float]:
    """Use a crystal's own conformer. Films use a generated one, so that all films of a molecule have one λ."""
    smiles = film.species[species_index].smiles
    conformer = film.get_geometry(int(np.argmax(film.species_index == species_index))) if film.is_crystalline else None
    inputs = smiles, conformer and conformer.positions_angstrom.tolist(), REORGANIZATION_METHOD
    result = {carrier: float(value) for carrier, value in (cache.load("reorganization", inputs) or {}).items()}
    if missing := [carrier for carrier in carriers if carrier not in result]:
        result.update(compute_reorganization_energies(conformer or embed(Molecule(smiles)), missing).items())
        cache.save("reorganization", inputs, result)
    return result
