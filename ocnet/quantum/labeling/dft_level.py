"""The `dft` level: PySCF properties and Tamm–Dancoff excitations at the DFT minima of the molecule and its ions."""

from functools import partial

import numpy as np

from ocnet.arrays import Array
from ocnet.chem.geometry import Geometry
from ocnet.errors import ItemError
from ocnet.quantum.engines.dft import DftSettings, KohnSham, build_kohn_sham
from ocnet.quantum.engines.gfn2 import Gfn2Surface
from ocnet.quantum.labeling.ionization import Carrier, Ionization, build_ion, build_ion_properties, compute_ionization
from ocnet.quantum.labeling.populations import compute_degeneracy_weights
from ocnet.quantum.labeling.properties import (
    QuantumLabel,
    build_single_point_label,
    compute_excited_state_properties,
    compute_ground_state_properties,
    compute_hole_electron_properties,
)
from ocnet.quantum.optimization.dft_refinement import DftSurface, refine_geometry
from ocnet.quantum.optimization.saddle_points import find_stable_minimum
from ocnet.units import EV_PER_HARTREE

MAX_DFT_ATOM_COUNT = 150
_TOLERANCE_EV = 5e-4
_ION_TOLERANCE_EV = 3e-3  # Looser, because λ is extrapolated along the remaining displacement.
_SINGLET_COUNT = 4
_TRIPLET_COUNT = 2  # One root alone can miss a lower state of another symmetry.
_RESIDUAL_HARTREE = 2e-3


def compute_dft_label(start: Geometry, settings: DftSettings) -> QuantumLabel:
    """Relax the molecule and its ions from `start` with `settings` and return the label.

    Raises:
        ItemError: The molecule has more than `MAX_DFT_ATOM_COUNT` atoms, or a calculation fails.
    """
    if len(start) > MAX_DFT_ATOM_COUNT:
        raise ItemError(
            "unsupported", f"the molecule has {len(start)} atoms; the limit for the level dft is {MAX_DFT_ATOM_COUNT}"
        )
    build_scf = partial(build_kohn_sham, settings=settings)
    molecule = DftSurface(start, Gfn2Surface(start), build_scf)
    minimum = refine_geometry(
        molecule,
        molecule.solve(find_stable_minimum(Gfn2Surface(start), start).point.geometry.positions_angstrom),
        _TOLERANCE_EV,
    )
    geometry, density = minimum.point.geometry, molecule.density
    properties = _compute_properties(molecule.scf, geometry)

    def ionize_molecule(carrier: Carrier) -> Ionization:
        ion = DftSurface(build_ion(geometry, carrier), molecule.base_surface, build_scf, density)
        return compute_ionization(molecule, minimum, ion, partial(refine_geometry, ion, tolerance_ev=_ION_TOLERANCE_EV))

    return build_single_point_label(minimum.point).with_properties(
        properties | build_ion_properties(ionize_molecule("hole"), ionize_molecule("electron"))
    )


def _compute_properties(scf: KohnSham, geometry: Geometry) -> dict[str, float]:
    energy_ev, orbitals_ev = scf.e_tot * EV_PER_HARTREE, scf.mo_energy * EV_PER_HARTREE
    ground = compute_ground_state_properties(
        geometry, energy_ev, orbitals_ev, scf.mol.nelec[0], scf.dip_moment(verbose=0)
    )
    scf.grids.level -= 1  # The response needs a coarser grid than the energy does.
    scf.grids.build(with_non0tab=True)
    singlets, triplets = _solve_tamm_dancoff(scf, True, _SINGLET_COUNT), _solve_tamm_dancoff(scf, False, _TRIPLET_COUNT)
    excited = compute_excited_state_properties(
        singlets.e * EV_PER_HARTREE, singlets.oscillator_strength(), triplets.e[0] * EV_PER_HARTREE
    )
    return ground | excited | compute_hole_electron_properties(geometry, *_compute_hole_electron_weights(scf, singlets))


def _solve_tamm_dancoff(scf: KohnSham, singlet: bool, state_count: int) -> KohnSham:
    states = scf.TDA().set(singlet=singlet, conv_tol=_RESIDUAL_HARTREE, positive_eig_threshold=-np.inf)
    states.kernel(nstates=state_count)
    if not np.all(states.converged):
        raise ItemError("convergence", "the Tamm–Dancoff excited states did not converge")
    return states


def _compute_hole_electron_weights(scf: KohnSham, singlets: KohnSham) -> list[Array]:
    """Return the Löwdin weight of each atom in S1's hole and in its electron."""
    values, axes = np.linalg.eigh(scf.get_ovlp())
    occupied, virtual = np.hsplit(axes * np.sqrt(values) @ axes.T @ scf.mo_coeff, [scf.mol.nelec[0]])
    weights = compute_degeneracy_weights((singlets.e - singlets.e[0]) * EV_PER_HARTREE)
    amplitudes = np.sqrt(2 * weights)[:, None, None] * [x for x, _ in singlets.xy]
    return [
        np.add.reduceat(np.sum(part**2, axis=(0, 2)), scf.mol.aoslice_by_atom()[:, 2])
        for part in (occupied @ amplitudes, virtual @ amplitudes.swapaxes(1, 2))
    ]
