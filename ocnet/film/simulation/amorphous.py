"""An amorphous film from molecules."""

from collections.abc import Sequence

from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import Molecule
from ocnet.film.forcefield.parameterize import build_force_field
from ocnet.film.settings import FilmSettings
from ocnet.film.simulation.anneal import grow_film
from ocnet.film.state import Film


def make_film(
    molecules: Sequence[Molecule],
    settings: FilmSettings,
    mass_weights: Sequence[float] = (1.0,),
    host_conformer: Geometry | None = None,
    device: str = "cpu",
) -> Film:
    """Parameterize the molecules, and simulate their film.

    Args:
        molecules: The host, then any dopants.
        settings: The size, the duration and the seed.
        mass_weights: The relative total mass of each of `molecules`.
        host_conformer: The host's starting geometry. By default one is generated.
        device: "cpu", "cuda" or "cuda:N", for the dynamics.

    Raises:
        InputError: OpenMM has no platform for `device`.
        ItemError: A molecule is unsupported, the dynamics failed, or the film has a defect.
    """
    host, *dopants = molecules
    force_fields = [build_force_field(host, host_conformer), *map(build_force_field, dopants)]
    return grow_film(force_fields, settings, mass_weights, device)
