"""The properties of a label, and their calculation from one GFN2 single point."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ocnet.arrays import Array
from ocnet.chem.geometry import Geometry
from ocnet.errors import ItemError
from ocnet.quantum.engines.gfn2 import Gfn2Solution
from ocnet.quantum.labeling.excitations import compute_excitations
from ocnet.quantum.labeling.populations import Populations
from ocnet.units import DEBYE_PER_E_ANGSTROM

ION_PROPERTIES = {
    "vertical_ip_ev": "Ionisation energy at the molecule's own geometry",
    "vertical_ea_ev": "Electron affinity at the molecule's own geometry, positive when bound",
    "hole_reorg_ev": "Four-point reorganisation energy for a hole",
    "electron_reorg_ev": "Four-point reorganisation energy for an electron",
}
TRIPLET_PROPERTIES = {"s0t1_adiabatic_ev": "Energy of the relaxed lowest triplet above the relaxed ground state"}
PROPERTIES = {
    "homo_ev": "Energy of the highest occupied orbital",
    "lumo_ev": "Energy of the lowest unoccupied orbital",
    "gap_ev": "LUMO − HOMO",
    "s0s1_ev": "Vertical excitation energy of the lowest singlet, S1",
    "s0t1_ev": "Vertical excitation energy of the lowest triplet",
    **TRIPLET_PROPERTIES,
    **ION_PROPERTIES,
    "oscillator_strength": "Oscillator strength of S1",
    "hole_electron_overlap": "Σ √(hole × electron) over atoms for S1: 0 for pure charge transfer, 1 for a local state",
    "hole_electron_distance_angstrom": "Distance between the centres of S1's hole and electron",
    "s0s2_ev": "Vertical excitation energy of the second singlet",
    "bright_ev": "Energy of the singlet behind the first strong absorption band",
    "bright_oscillator_strength": "Oscillator strength of that singlet",
    "dipole_debye": "Dipole moment, about the centre of nuclear charge",
    "homo_minus_1_ev": "Energy of the orbital below the HOMO",
    "homo_minus_2_ev": "Energy of the second orbital below the HOMO",
    "lumo_plus_1_ev": "Energy of the orbital above the LUMO",
    "lumo_plus_2_ev": "Energy of the second orbital above the LUMO",
    "total_energy_ev": "Total energy, comparable only within one method",
}
ATOM_PROPERTIES = {
    "charge": "Mulliken charge",
    "homo_weight": "Löwdin weight in the HOMO",
    "lumo_weight": "Löwdin weight in the LUMO",
    "hole_weight": "Weight in S1's hole",
    "electron_weight": "Weight in S1's electron",
    "homo_bond_change": "Squared change in the overlap population of the atom's bonds when a HOMO electron leaves",
    "lumo_bond_change": "The same when an electron enters the LUMO",
    "s1_bond_change": "The same on excitation to S1",
}

_ORBITAL_NAMES = ("homo_minus_2_ev", "homo_minus_1_ev", "homo_ev", "lumo_ev", "lumo_plus_1_ev", "lumo_plus_2_ev")
_BRIGHT_WINDOW_EV = 0.4


@dataclass(frozen=True, eq=False)
class QuantumLabel:
    """The geometry, molecular properties and atomic properties of one molecule at one level of theory."""

    geometry: Geometry
    properties: dict[str, float]  # named in PROPERTIES
    atom_properties: dict[str, Array]  # named in ATOM_PROPERTIES, each (atoms,); from GFN2 at every level

    def with_properties(self, properties: dict[str, float]) -> Self:
        """Return a copy in which `properties` are added or replaced."""
        return replace(self, properties=self.properties | properties)


def build_single_point_label(point: Gfn2Solution) -> QuantumLabel:
    """Return the label with every property that the closed-shell GFN2 solution `point` determines."""
    populations = Populations.from_single_point(point)
    states = compute_excitations(populations)
    homo, lumo = populations.compute_frontier_densities()
    hole, electron = (
        populations.compute_atom_weights(states.hole_density),
        populations.compute_atom_weights(states.electron_density),
    )
    properties = {
        **compute_ground_state_properties(
            point.geometry,
            point.energy_ev,
            point.orbitals.energies_ev,
            point.orbitals.occupied_count,
            point.dipole_debye,
        ),
        **compute_excited_state_properties(states.singlets_ev, states.oscillator_strengths, states.triplet_ev),
        **compute_hole_electron_properties(point.geometry, hole, electron),
    }
    atom_properties = {
        "charge": point.charges,
        "homo_weight": populations.compute_atom_weights(homo),
        "lumo_weight": populations.compute_atom_weights(lumo),
        "hole_weight": hole,
        "electron_weight": electron,
        "homo_bond_change": populations.compute_bond_changes(homo),
        "lumo_bond_change": populations.compute_bond_changes(lumo),
        "s1_bond_change": populations.compute_bond_changes(states.electron_density - states.hole_density),
    }
    return QuantumLabel(point.geometry, properties, atom_properties)


def compute_ground_state_properties(
    geometry: Geometry, energy_ev: float, orbitals_ev: Array, occupied_count: int, dipole_debye: Array
) -> dict[str, float]:
    """Return the frontier orbital energies, the gap, the dipole moment and the total energy.

    Args:
        geometry: The molecule.
        energy_ev: Its total energy.
        orbitals_ev: All orbital energies, ascending. A frontier orbital that does not exist is reported as NaN.
        occupied_count: The number of occupied orbitals.
        dipole_debye: The dipole vector about the origin.
    """
    frontier = np.pad(orbitals_ev, 3, constant_values=np.nan)[occupied_count : occupied_count + 6].tolist()
    center = np.average(geometry.positions_angstrom, axis=0, weights=geometry.atomic_numbers)
    return dict(zip(_ORBITAL_NAMES, frontier, strict=True)) | {
        "gap_ev": frontier[3] - frontier[2],
        "dipole_debye": float(np.linalg.norm(dipole_debye - geometry.charge * center * DEBYE_PER_E_ANGSTROM)),
        "total_energy_ev": float(energy_ev),
    }


def compute_excited_state_properties(singlets_ev: Array, strengths: Array, triplet_ev: float) -> dict[str, float]:
    """Return the excitation properties from ascending `singlets_ev`, their oscillator `strengths` and `triplet_ev`.

    The bright state maximizes f · exp(−E / 0.4 eV).
    """
    bright = np.argmax(strengths * np.exp(-singlets_ev / _BRIGHT_WINDOW_EV))
    return {
        "s0s1_ev": float(singlets_ev[0]),
        "s0s2_ev": float(singlets_ev[1]) if len(singlets_ev) > 1 else np.nan,
        "s0t1_ev": float(triplet_ev),
        "oscillator_strength": float(strengths[0]),
        "bright_ev": float(singlets_ev[bright]),
        "bright_oscillator_strength": float(strengths[bright]),
    }


def compute_hole_electron_properties(geometry: Geometry, hole: Array, electron: Array) -> dict[str, float]:
    """Return the overlap and separation of S1's `hole` and `electron`, given as weights on the atoms of `geometry`."""
    return {
        "hole_electron_overlap": float(np.sqrt(np.abs(hole * electron)).sum()),
        "hole_electron_distance_angstrom": float(np.linalg.norm((hole - electron) @ geometry.positions_angstrom)),
    }


def validate_excitations(label: QuantumLabel) -> None:
    """Raise `ItemError` if an excited state of `label` is not above its closed-shell ground state."""
    for name in ("s0s1_ev", "s0t1_ev"):
        if not (energy_ev := label.properties[name]) > 0:
            raise ItemError(
                "unsupported",
                f"{name} is {energy_ev:.2f} eV, so the closed shell is not the ground state: "
                "the molecule is a diradical, or its geometry is distorted",
            )
