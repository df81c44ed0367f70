"""Automatic parameterization of a neutral molecule."""

from dataclasses import replace

import numpy as np
from rdkit import Chem

from ocnet.arrays import Array
from ocnet.chem.conformer import embed
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import Molecule
from ocnet.errors import ItemError
from ocnet.film.forcefield.charges import build_charged_species
from ocnet.film.forcefield.force_field import ForceField
from ocnet.film.forcefield.lennard_jones import assign_lennard_jones_parameters
from ocnet.film.forcefield.topology import TorsionAxis, compute_symmetry_classes, find_topology
from ocnet.film.forcefield.torsions import fit_rotors
from ocnet.quantum.optimization.minimizer import relax_geometry

# Per rad², divided among the dihedrals around a bond: the curvature of GAFF's aromatic torsion, 4 × 14.5 kcal/mol.
_AXIS_STIFFNESS_EV = 2.5
_IMPROPER_STIFFNESS_EV = 0.2
_ETHANE_BARRIER_EV = 0.125


def build_force_field(molecule: Molecule, conformer: Geometry | None = None) -> ForceField:
    """Take the geometry, charges and conjugated torsions from GFN2-xTB, and Lennard-Jones terms from GAFF2 and UFF.

    Args:
        molecule: A neutral molecule.
        conformer: The start of the relaxation. By default one is generated.

    Raises:
        ItemError: The molecule is charged or has an unsupported element, or a GFN2 calculation failed.
    """
    graph = molecule.graph
    if molecule.charge:
        raise ItemError("unsupported", f"the molecule has charge {molecule.charge:+d}; a film needs neutral molecules")
    radii, well_depths = assign_lennard_jones_parameters(graph)
    geometry = relax_geometry(conformer or embed(molecule)).geometry
    topology = find_topology(graph, geometry.positions_angstrom)
    stiff_dihedrals = [axis.dihedrals for axis in topology.stiff_axes]
    stiffness_ev = [_AXIS_STIFFNESS_EV / len(dihedrals) for dihedrals in stiff_dihedrals for _ in dihedrals]
    force_field = ForceField(
        build_charged_species(molecule, geometry),
        geometry,
        radii,
        well_depths,
        topology.exclusions,
        topology.bonds,
        topology.angles,
        stiff_dihedrals=np.concatenate([*stiff_dihedrals, topology.impropers]),
        stiffness_ev=np.array(stiffness_ev + [_IMPROPER_STIFFNESS_EV] * len(topology.impropers)),
        rotor_dihedrals=np.empty((0, 4), dtype=int),
        rotor_cosines_ev=np.empty((0, 4)),
        is_racemic=not _has_assigned_stereocenter(graph),
    )

    degrees = np.bincount(topology.bonds.ravel())
    conjugated = [rotor for rotor in topology.rotors if degrees[rotor.dihedrals[0, 1:3]].max() < 4]
    saturated = [rotor for rotor in topology.rotors if rotor not in conjugated]
    force_field = _append_rotors(force_field, saturated, [_build_threefold_cosines(rotor) for rotor in saturated])
    return _append_rotors(force_field, conjugated, fit_rotors(force_field, conjugated, compute_symmetry_classes(graph)))


def _has_assigned_stereocenter(graph: Chem.Mol) -> bool:
    chiral_tags = (Chem.ChiralType.CHI_TETRAHEDRAL_CW, Chem.ChiralType.CHI_TETRAHEDRAL_CCW)
    return any(atom.GetChiralTag() in chiral_tags for atom in graph.GetAtoms())


def _build_threefold_cosines(rotor: TorsionAxis) -> Array:
    """Return the coefficients for a bond to a tetrahedral atom. They cancel if the other end is planar."""
    cosines = np.zeros((len(rotor.dihedrals), 4))
    if rotor.first_bond[1] == rotor.dihedrals[0, 2]:  # Rotation across an alkyne is free.
        cosines[:, 2] = _ETHANE_BARRIER_EV / 2 / len(cosines)
    return cosines


def _append_rotors(force_field: ForceField, rotors: list[TorsionAxis], cosines_ev: list[Array]) -> ForceField:
    return replace(
        force_field,
        rotor_dihedrals=np.concatenate([force_field.rotor_dihedrals, *(rotor.dihedrals for rotor in rotors)]),
        rotor_cosines_ev=np.concatenate([force_field.rotor_cosines_ev, *cosines_ev]),
    )
