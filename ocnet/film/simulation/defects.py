"""Defects that invalidate a film."""

import numpy as np
from scipy.spatial import KDTree

from ocnet.errors import ItemError
from ocnet.film.pairs import find_close_points
from ocnet.film.state import Film

# The shortest hydrogen bonds have 2.4 Å between heavy atoms. A threaded ring always has less.
_MIN_CONTACT_ANGSTROM, _CONTACT_CUTOFF_ANGSTROM = 2.3, 4.0
_EXEMPT_ELEMENTS = (1, 3, 30)  # Hydrogen, and Li and Zn, which coordinate a neighboring molecule at 2 Å.
# Measured to the nearest nucleus. The interior of C60 has 3.5 Å, and the interstices between C60 molecules up to 5 Å.
_MAX_VOID_RADIUS_ANGSTROM = 6.0
_PROBE_SPACING_ANGSTROM, _MAX_PROBES_PER_AXIS = 1.5, 200


def validate_film(film: Film) -> None:
    """Raise `ItemError` if `film`, which must have a cubic box, has a threaded ring or a void."""
    if (contact_angstrom := measure_closest_contact_angstrom(film)) < _MIN_CONTACT_ANGSTROM:
        raise ItemError(
            "geometry", f"two molecules are threaded or overlap ({contact_angstrom:.1f} Å apart); use another `seed`"
        )
    if (radius_angstrom := measure_largest_void_angstrom(film)) > _MAX_VOID_RADIUS_ANGSTROM:
        raise ItemError(
            "geometry",
            f"the film has a void of radius {radius_angstrom:.0f} Å, at {film.density_g_cm3:.2f} g/cm³: "
            "`duration_ps` is too short, or the substance is a gas at 300 K",
        )


def measure_closest_contact_angstrom(film: Film) -> float:
    """Return the shortest distance between heavy atoms of two molecules of `film`, capped at 4 Å."""
    is_heavy = ~np.isin(film.atomic_numbers, _EXEMPT_ELEMENTS)
    first, second, shift, distances = find_close_points(
        film.positions_angstrom[is_heavy], film.cell_angstrom, _CONTACT_CUTOFF_ANGSTROM
    )
    molecule_indices = film.atom_molecule_indices[is_heavy]
    is_intermolecular = (molecule_indices[first] != molecule_indices[second]) | shift.any(axis=1)
    return float(distances[is_intermolecular].min(initial=_CONTACT_CUTOFF_ANGSTROM))


def measure_largest_void_angstrom(film: Film) -> float:
    """Return the largest distance from a point in the cubic box of `film` to the nearest atom."""
    edge = film.cell_angstrom[0, 0]
    probes_per_axis = min(int(edge / _PROBE_SPACING_ANGSTROM), _MAX_PROBES_PER_AXIS)
    probes = np.argwhere(np.ones((probes_per_axis,) * 3)) * edge / probes_per_axis
    return float(KDTree(film.positions_angstrom % edge, boxsize=edge).query(probes)[0].max())
