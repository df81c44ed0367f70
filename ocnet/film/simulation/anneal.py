"""A validated amorphous film from force fields."""

from collections.abc import Sequence

import numpy as np

from ocnet.errors import ItemError
from ocnet.film.forcefield.force_field import ForceField
from ocnet.film.forcefield.openmm_system import DEFAULT_CUTOFF_ANGSTROM, build_system
from ocnet.film.settings import MAX_FILM_ATOM_COUNT, FilmSettings
from ocnet.film.simulation import packing
from ocnet.film.simulation.defects import validate_film
from ocnet.film.simulation.dynamics import MeltQuenchInput, run_melt_quench
from ocnet.film.state import Film

# OpenMM stops if the box edge falls below twice the cutoff, so a small box gets a shorter cutoff.
_MAX_CUTOFF_PER_EDGE, _MIN_CUTOFF_ANGSTROM = 0.47, 6.5


def grow_film(
    force_fields: Sequence[ForceField],
    settings: FilmSettings,
    mass_weights: Sequence[float] = (1.0,),
    device: str = "cpu",
) -> Film:
    """Simulate a film. The result has its mean volume at 300 K and 1 bar, and its vibrations damped out.

    Args:
        force_fields: One for each species.
        settings: The size, the duration and the seed.
        mass_weights: The relative total mass of each species.
        device: "cpu", "cuda" or "cuda:N".

    Raises:
        InputError: OpenMM has no platform for `device`.
        ItemError: The film is too large, the dynamics failed, or the film has a defect.
    """
    film = run_melt_quench(prepare_melt_quench(force_fields, settings, mass_weights), settings.duration_ps, device)
    validate_film(film)
    return film


def prepare_melt_quench(
    force_fields: Sequence[ForceField], settings: FilmSettings, mass_weights: Sequence[float] = (1.0,)
) -> MeltQuenchInput:
    """Pack a dilute box and build its OpenMM system; `force_fields`, `settings` and `mass_weights` as in `grow_film`.

    Raises:
        ItemError: The film would have more than 500,000 atoms.
    """
    rng = np.random.default_rng(settings.seed)
    min_edge_angstrom = _MIN_CUTOFF_ANGSTROM / _MAX_CUTOFF_PER_EDGE
    counts = packing.count_molecules(force_fields, mass_weights, settings.molecules, min_edge_angstrom)
    species = tuple(force_field.species for force_field in force_fields)
    if (atom_count := counts @ list(map(len, species))) > MAX_FILM_ATOM_COUNT:
        raise ItemError(
            "unsupported",
            f"the film has {atom_count:,} atoms, and the limit is {MAX_FILM_ATOM_COUNT:,}; reduce `molecules`",
        )
    molecules = []
    for force_field, count in zip(force_fields, counts, strict=True):
        enantiomers = (force_field, force_field.mirror() if force_field.is_racemic else force_field)
        molecules += [enantiomers[index % 2] for index in range(count)]
    positions, edge_angstrom = packing.scatter_molecules(molecules, rng)
    densest_edge_angstrom = packing.compute_box_edge_angstrom(molecules, packing.MAX_PACKING_FRACTION)
    cutoff_angstrom = min(DEFAULT_CUTOFF_ANGSTROM, _MAX_CUTOFF_PER_EDGE * densest_edge_angstrom)
    return MeltQuenchInput(
        Film(species, np.repeat(np.arange(len(species)), counts), positions, np.eye(3) * edge_angstrom),
        build_system(molecules, edge_angstrom, cutoff_angstrom),
        packing.compute_box_edge_angstrom(molecules, packing.MELT_PACKING_FRACTION),
        seed=int(rng.integers(1, 2**31)),
    )
