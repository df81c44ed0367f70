"""The adiabatic triplet energy: the relaxed T1 above the relaxed ground state."""

import math

from ocnet.errors import ItemError
from ocnet.quantum.engines.native_gfn2.surface import NativeGfn2Surface
from ocnet.quantum.labeling.excitations import compute_excitations
from ocnet.quantum.labeling.populations import Populations
from ocnet.quantum.optimization.minimizer import Minimum, minimize_energy


def compute_adiabatic_triplet_ev(molecule: NativeGfn2Surface, minimum: Minimum) -> float:
    """Return the adiabatic T1 energy of `molecule`, relaxed from its ground-state `minimum`.

    It is the mean of two estimates at the minimum of GFN2's triplet, whose errors are partly independent: GFN2's own
    energy, and the ground state plus the Tamm–Dancoff T1. The result is NaN if the triplet dissociates, does not
    converge or falls below the ground state, which leaves the other properties of the label valid.
    """
    geometry = minimum.point.geometry
    triplet = molecule.create_state_surface(geometry, is_triplet=True)
    try:
        relaxed = minimize_energy(triplet, triplet.solve(geometry.positions_angstrom), minimum.steps).point
        ground = molecule.solve_without_gradient(relaxed.geometry.positions_angstrom)
    except ItemError:
        return math.nan
    excited_ev = ground.energy_ev + compute_excitations(Populations.from_single_point(ground)).triplet_ev
    energy_ev = (relaxed.energy_ev + excited_ev) / 2 - minimum.point.energy_ev
    return energy_ev if energy_ev > 0 else math.nan
