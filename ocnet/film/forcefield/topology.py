"""A molecule's bonds, angles, dihedrals and rotatable bonds."""

from dataclasses import dataclass

import numpy as np
from rdkit import Chem
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ocnet.arrays import Array, IntArray
from ocnet.chem.connectivity import enumerate_angles, enumerate_dihedrals
from ocnet.film.forcefield.force_field import compute_angles_rad

# A dihedral across a larger angle could become undefined in the melt.
_LINEAR_ANGLE_RAD = np.radians(150)
_PLANAR_ANGLE_SUM_RAD = np.radians(350)


@dataclass(frozen=True, eq=False)
class TorsionAxis:
    """A bond, or a linear chain of bonds such as an alkyne's, with every dihedral around it."""

    first_bond: tuple[int, int]
    dihedrals: IntArray  # (n, 4); the middle two atoms are the ends of the axis


@dataclass(frozen=True, eq=False)
class Topology:
    """The atom indices of every force-field term."""

    bonds: IntArray  # (n, 2)
    angles: IntArray  # (n, 3)
    stiff_axes: list[TorsionAxis]  # ring bonds and double bonds
    rotors: list[TorsionAxis]
    impropers: IntArray  # (n, 4) for planar centers that are on no stiff axis
    exclusions: IntArray  # (n, 2) pairs within three bonds, or within one rigid fragment


def find_topology(graph: Chem.Mol, positions: Array) -> Topology:
    """Return the topology of `graph`. `positions` identify linear and planar centers, which also works for metals."""
    bonds = np.array([(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in graph.GetBonds()])
    neighbors = [[neighbor.GetIdx() for neighbor in atom.GetNeighbors()] for atom in graph.GetAtoms()]
    angles = enumerate_angles(neighbors)
    angles_rad = compute_angles_rad(positions, angles)
    degrees = np.array(list(map(len, neighbors)))
    is_linear, is_divalent = angles_rad > _LINEAR_ANGLE_RAD, degrees[angles[:, 1]] == 2

    stiff_axes: list[TorsionAxis] = []
    rotors: list[TorsionAxis] = []
    for axis in _find_axes(neighbors, set(angles[is_linear & is_divalent, 1].tolist()), positions):
        is_in_ring = not _label_fragments(bonds, [axis]).any()  # RDKit's ring perception ignores dative bonds.
        is_double = graph.GetBondBetweenAtoms(*axis.first_bond).GetBondType() == Chem.BondType.DOUBLE
        (stiff_axes if is_in_ring or is_double else rotors).append(axis)

    stiff_atoms = {atom for axis in stiff_axes for atom in axis.dihedrals[0, 1:3].tolist()}
    is_planar = (degrees == 3) & (np.bincount(angles[:, 1], angles_rad, len(degrees)) > _PLANAR_ANGLE_SUM_RAD)
    impropers = [
        (*neighbors[atom][:2], atom, neighbors[atom][2])
        for atom in np.flatnonzero(is_planar)
        if atom not in stiff_atoms
    ]

    fragments = _label_fragments(bonds, rotors)
    is_excluded = (Chem.GetDistanceMatrix(graph) <= 3) | (fragments[:, None] == fragments)
    return Topology(
        bonds,
        angles[is_divalent | ~is_linear],  # An octahedron's right angles already determine its linear ones.
        stiff_axes,
        rotors,
        np.array(impropers, dtype=int).reshape(-1, 4),
        np.argwhere(np.triu(is_excluded, 1)),
    )


def compute_symmetry_classes(graph: Chem.Mol) -> IntArray:
    """Return a class for each atom of `graph`, ignoring bond orders and charges, so that nitro oxygens have one."""
    skeleton = Chem.RWMol(graph)
    for bond in skeleton.GetBonds():
        bond.SetBondType(Chem.BondType.SINGLE)
    for atom in skeleton.GetAtoms():
        atom.SetFormalCharge(0)
    return np.array(Chem.CanonicalRankAtoms(skeleton, breakTies=False, includeChirality=False, includeIsotopes=False))


def _find_axes(neighbors: list[list[int]], linear_atoms: set[int], positions: Array) -> list[TorsionAxis]:
    axes = []
    for start in sorted(set(range(len(neighbors))) - linear_atoms):
        for second in neighbors[start]:
            previous, end = start, second
            while end in linear_atoms:
                previous, end = end, next(atom for atom in neighbors[end] if atom != previous)
            start_neighbors = [atom for atom in neighbors[start] if atom != second]
            end_neighbors = [atom for atom in neighbors[end] if atom != previous]
            dihedrals = np.array(enumerate_dihedrals(start_neighbors, start, end, end_neighbors))
            if start < end and len(dihedrals):
                larger_angles = np.maximum(
                    compute_angles_rad(positions, dihedrals[:, :3]), compute_angles_rad(positions, dihedrals[:, 1:])
                )
                axes.append(TorsionAxis((start, second), dihedrals[larger_angles < _LINEAR_ANGLE_RAD]))
    return [axis for axis in axes if len(axis.dihedrals)]


def _label_fragments(bonds: IntArray, cut_axes: list[TorsionAxis]) -> IntArray:
    """Return the index of each atom's connected component after `cut_axes` are removed."""
    cut_bonds = {frozenset(axis.first_bond) for axis in cut_axes}
    kept = bonds[[frozenset(bond) not in cut_bonds for bond in bonds.tolist()]]
    return connected_components(coo_array((np.ones(len(kept)), kept.T), (bonds.max() + 1,) * 2), directed=False)[1]
