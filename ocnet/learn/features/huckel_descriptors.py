"""Features of the Hückel frontier orbitals. Energies are in units of |β|."""

from dataclasses import dataclass

import numpy as np

from ocnet.arrays import Array, BoolArray, IntArray
from ocnet.chem.graph import MolecularGraph
from ocnet.chem.huckel import DESCRIPTOR_PARAMETERS, solve_huckel

_DEGENERACY_WIDTH = 0.03
_WEIGHT_BINS = 0.008 * 1.6 ** np.arange(8)
_CHARGE_BINS = (-0.4, -0.15, -0.06, -0.02, 0.02, 0.06, 0.15, 0.4)


@dataclass(frozen=True, eq=False)
class HuckelFeatures:
    """Molecular descriptors and categorical atom features of the π system."""

    descriptors: dict[str, float]  # empty if nothing is conjugated
    atom_types: list[IntArray]  # binned HOMO weight, LUMO weight and π charge


def compute_huckel_features(
    graph: MolecularGraph, is_conjugated: BoolArray, sigma_counts: IntArray, pi_electron_counts: IntArray
) -> HuckelFeatures:
    """Solve the π system of `graph`, given the per-atom `is_conjugated`, `sigma_counts` and `pi_electron_counts`."""
    atoms = np.flatnonzero(is_conjugated)
    occupied_count = int(pi_electron_counts[atoms].sum()) // 2
    atom_values = np.zeros((3, len(graph)))
    if not 0 < occupied_count < len(atoms):
        return HuckelFeatures({}, _quantize_atom_values(atom_values))

    bonded = graph.adjacency[atoms][:, atoms]
    site_types = [(graph.elements[atom], sigma_counts.item(atom)) for atom in atoms.tolist()]
    solution = solve_huckel(DESCRIPTOR_PARAMETERS, site_types, bonded.astype(float), 2 * occupied_count)
    energies = solution.energies
    homo, lumo = energies[occupied_count - 1], energies[occupied_count]
    hole = _compute_frontier_density(solution.orbitals[:, :occupied_count], homo - energies[:occupied_count])
    electron = _compute_frontier_density(solution.orbitals[:, occupied_count:], energies[occupied_count:] - lumo)
    hole_weights, electron_weights = hole.diagonal(), electron.diagonal()
    atom_values[:, atoms] = hole_weights, electron_weights, pi_electron_counts[atoms] - solution.density.diagonal()
    descriptors = {
        "huckel_homo": homo,
        "huckel_lumo": lumo,
        "huckel_gap": lumo - homo,
        "huckel_homo_spacing": homo - energies[max(occupied_count - 2, 0)],
        "huckel_lumo_spacing": energies[min(occupied_count + 1, len(atoms) - 1)] - lumo,
        "huckel_overlap": np.sqrt(hole_weights * electron_weights).sum(),
        "huckel_homo_spread": -np.log(hole_weights @ hole_weights),
        "huckel_lumo_spread": -np.log(electron_weights @ electron_weights),
        # The change in bond orders determines reorganization energies and Stokes shifts.
        "huckel_hole_bond_change": np.linalg.norm(hole[bonded]),
        "huckel_electron_bond_change": np.linalg.norm(electron[bonded]),
        "huckel_excited_bond_change": np.linalg.norm((electron - hole)[bonded]),
    }
    return HuckelFeatures(descriptors, _quantize_atom_values(atom_values))


def _compute_frontier_density(orbitals: Array, energy_offsets: Array) -> Array:
    """Return the density matrix of one electron, averaged over degenerate orbitals, whose mixing is arbitrary."""
    weights = np.exp(-np.minimum(energy_offsets / _DEGENERACY_WIDTH, 50))
    return orbitals * (weights / weights.sum()) @ orbitals.T


def _quantize_atom_values(atom_values: Array) -> list[IntArray]:
    return [*np.searchsorted(_WEIGHT_BINS, atom_values[:2]), np.searchsorted(_CHARGE_BINS, atom_values[2])]
