"""The `xtb` level: GFN2 properties at the GFN2 minima of the molecule, its two ions and its triplet."""

from functools import partial

from ocnet.chem.geometry import Geometry
from ocnet.quantum.engines.gfn2 import VACUUM_SHIFT_EV, SinglePoint
from ocnet.quantum.engines.native_gfn2.surface import NativeGfn2Surface
from ocnet.quantum.labeling.ionization import Carrier, Ionization, build_ion, build_ion_properties, compute_ionization
from ocnet.quantum.labeling.properties import QuantumLabel, build_single_point_label
from ocnet.quantum.labeling.triplet import compute_adiabatic_triplet_ev
from ocnet.quantum.optimization.minimizer import Minimum, minimize_energy
from ocnet.quantum.optimization.saddle_points import escape_saddle_points, find_stable_minimum, has_symmetry

# GFN2 gives many planar ions a double well far shallower than the zero-point energy. They count as planar.
_MIN_ION_BARRIER_EV = 0.01


def compute_xtb_label(start: Geometry) -> QuantumLabel:
    """Relax the molecule and its ions from `start` and return the label. Raises `ItemError` if a relaxation fails."""
    molecule = NativeGfn2Surface(start)
    minimum = find_stable_minimum(molecule, start)
    # Without symmetry, the force of the carrier has a component along every unstable mode of the ion.
    is_symmetric = has_symmetry(minimum.point.geometry)

    def relax_ion(ion: NativeGfn2Surface, vertical: SinglePoint) -> Minimum:
        relaxed = minimize_energy(ion, vertical, minimum.steps)
        return escape_saddle_points(ion, relaxed, _MIN_ION_BARRIER_EV) if is_symmetric else relaxed

    def ionize_molecule(carrier: Carrier) -> Ionization:
        ion = molecule.create_state_surface(build_ion(minimum.point.geometry, carrier))
        return compute_ionization(molecule, minimum, ion, partial(relax_ion, ion))

    ion_properties = build_ion_properties(ionize_molecule("hole"), ionize_molecule("electron"), VACUUM_SHIFT_EV)
    triplet_properties = {"s0t1_adiabatic_ev": compute_adiabatic_triplet_ev(molecule, minimum)}
    return build_single_point_label(minimum.point).with_properties(ion_properties | triplet_properties)
