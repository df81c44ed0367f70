"""Reorganization energies for mobility calculations, from one DFT gradient for each charge state.

DFT supplies the force that a carrier exerts on the atoms: the ion's gradient minus the parent's. The molecule then
relaxes under that force on the GFN2 surface, torsions included.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ocnet.chem.connectivity import find_bonds
from ocnet.chem.geometry import Geometry
from ocnet.errors import ItemError
from ocnet.quantum.engines.dft import DftSettings, KohnSham, build_kohn_sham
from ocnet.quantum.engines.gfn2 import Gfn2Surface
from ocnet.quantum.labeling.ionization import Carrier, build_ion, compute_ionization
from ocnet.quantum.optimization.corrected_surface import GradientCorrectedSurface
from ocnet.quantum.optimization.dft_refinement import DftSurface
from ocnet.quantum.optimization.internal_coordinates import BOND_SCALE
from ocnet.quantum.optimization.minimizer import minimize_energy

# Increment when the results change. Stored values are reused by method name, so later versions are part of the name.
ALGORITHM_VERSION = 1
REORGANIZATION_METHOD = "b3lyp/6-31g forces on gfn2-xtb" + (f"/v{ALGORITHM_VERSION}" if ALGORITHM_VERSION > 1 else "")
MAX_CORE_ATOM_COUNT = 200  # after alkyl chains are truncated
_NEON = 10
_CH_ANGSTROM = 1.09


def compute_reorganization_energies(geometry: Geometry, carriers: Sequence[Carrier]) -> dict[Carrier, float]:
    """Return the four-point λ in eV of each of `carriers`, for the conformer that `geometry` relaxes to.

    Raises:
        ItemError: More than `MAX_CORE_ATOM_COUNT` atoms remain without the alkyl chains, or a calculation fails.
    """
    core = truncate_alkyl_chains(geometry)
    if len(core) > MAX_CORE_ATOM_COUNT:
        raise ItemError(
            "unsupported",
            f"the DFT reorganization energy is limited to {MAX_CORE_ATOM_COUNT} atoms; got {len(core)}. "
            "Set `hole_reorg_ev` and `electron_reorg_ev` instead",
        )
    base_surface = Gfn2Surface(core)
    minimum = minimize_energy(base_surface, base_surface.solve(core.positions_angstrom))
    positions = minimum.point.geometry.positions_angstrom
    molecule = DftSurface(core, base_surface, _build_reduced_kohn_sham)
    neutral = molecule.solve(positions)

    def build_ion_scf(ion: Geometry) -> KohnSham:
        return _build_reduced_kohn_sham(ion).set(with_df=molecule.scf.with_df)

    def compute_reorg_ev(carrier: Carrier) -> float:
        charged = DftSurface(build_ion(core, carrier), base_surface, build_ion_scf, molecule.density).solve(positions)
        gradient = minimum.point.gradient_ev_angstrom + charged.gradient_ev_angstrom - neutral.gradient_ev_angstrom
        ion = GradientCorrectedSurface(base_surface, replace(minimum.point, gradient_ev_angstrom=gradient))
        return compute_ionization(
            base_surface, minimum, ion, partial(minimize_energy, ion, known_steps=minimum.steps)
        ).reorg_ev

    return {carrier: compute_reorg_ev(carrier) for carrier in carriers}


def truncate_alkyl_chains(geometry: Geometry) -> Geometry:
    """Return `geometry` with each alkyl chain truncated to a methyl group. The chains carry no frontier orbital."""
    numbers, positions = geometry.atomic_numbers.copy(), geometry.positions_angstrom.copy()
    bonded = find_bonds(geometry, scale=BOND_SCALE)
    saturated = (numbers == 6) & (bonded.sum(axis=1) == 4)
    in_chain = saturated & ~(bonded & ~saturated & (numbers > 1)).any(axis=1)
    is_retained = np.ones(len(numbers), dtype=bool)
    while (ends := np.flatnonzero(in_chain & (numbers == 6) & (bonded[:, numbers > 1].sum(axis=1) == 1))).size:
        end = ends[0]
        anchor = np.flatnonzero(bonded[end] & (numbers > 1))[0]
        is_retained[bonded[end] & (numbers == 1)] = False
        bond_vector = positions[end] - positions[anchor]
        numbers[end], positions[end] = 1, positions[anchor] + bond_vector * _CH_ANGSTROM / np.linalg.norm(bond_vector)
    return Geometry(numbers[is_retained], positions[is_retained], geometry.charge)


def _build_reduced_kohn_sham(geometry: Geometry) -> KohnSham:
    """Return B3LYP with d functions only beyond neon, a reduced auxiliary basis and a coarse grid.

    Most of the resulting error cancels in the difference of gradients.
    """
    from pyscf import gto

    scf = build_kohn_sham(geometry, DftSettings("b3lyp", "6-31g*"))
    light_elements = {symbol for symbol in scf.mol.elements if gto.charge(symbol) <= _NEON}
    scf.mol.build(basis=scf.mol.basis | dict.fromkeys(light_elements, "6-31g"))
    highest_momentum = dict.fromkeys(scf.mol.elements, 4) | dict.fromkeys(light_elements, 2) | {"H": 1}
    scf.with_df.auxbasis = {
        symbol: [shell for shell in gto.basis.load("def2-universal-jfit", symbol) if shell[0] <= highest]
        for symbol, highest in highest_momentum.items()
    }
    scf.grids.level = 0
    return scf
