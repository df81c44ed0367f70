"""Conformer generation: optimize each rigid block, join the blocks, scan the torsions between them, and minimize."""

import numpy as np

from ocnet.arrays import Array
from ocnet.chem.geometry import Geometry
from ocnet.chem.graph import MolecularGraph
from ocnet.chem.mechanics.blocks import RigidBlock, optimize_block, select_terms, split_into_blocks
from ocnet.chem.mechanics.kernels import SCAN_STEP_COUNT, minimize_energy, scan_torsions
from ocnet.chem.mechanics.terms import ForceFieldTerms, build_terms, find_stereo_double_bonds
from ocnet.chem.molecule import Molecule
from ocnet.errors import ItemError

_MAX_ATTEMPT_COUNT = 4
_MAX_BOND_DEVIATION_ANGSTROM = 0.25
_MAX_ANGLE_DEVIATION_RAD = np.radians(42)
_MIN_FRACTION_OF_REPULSION_RANGE = 0.42


def embed(molecule: Molecule, seed: int = 0) -> Geometry:
    """Generate a low-energy, extended conformer of `molecule` with the specified stereochemistry.

    The same `molecule` and `seed` give the same conformer.

    Raises:
        ItemError: Of kind "geometry" if no attempt passes the checks of stereochemistry, strain and overlap, and of
            kind "unsupported" for side-on ligands or more than six bonds to one atom.
    """
    graph = MolecularGraph.from_molecule(molecule)
    terms, blocks = build_terms(graph), split_into_blocks(graph)
    rng = np.random.default_rng(seed)
    for attempt in range(_MAX_ATTEMPT_COUNT):
        positions = _join_blocks(blocks, terms, attempt)
        positions = _optimize_conformer(positions, blocks, terms, rng, noise_kcal_mol=0.01 + attempt)
        if not (error := _find_geometry_error(positions, graph, terms)):
            return Geometry(np.array(graph.elements), positions - positions.mean(axis=0), sum(graph.charges))
    raise ItemError("geometry", f"no 3D structure found: {error}")


def _join_blocks(blocks: list[RigidBlock], terms: ForceFieldTerms, attempt: int) -> Array:
    positions = np.zeros((len(terms.repulsion_ranges), 3))
    for block in blocks:
        atoms = block.atoms + block.child_roots
        if block.anchor < 0:
            positions[atoms] = optimize_block(select_terms(terms, atoms), attempt)
            continue
        local_positions = optimize_block(select_terms(terms, [*atoms, block.anchor]), attempt)
        local_positions = local_positions - local_positions[0]
        rotation = _compute_alignment(local_positions[-1], positions[block.anchor] - positions[atoms[0]])
        positions[atoms] = positions[atoms[0]] + local_positions[:-1] @ rotation
    return positions


def _compute_alignment(source: Array, target: Array) -> Array:
    """Return the 180° rotation that maps the direction of `source` to that of `target`."""
    axis = source / np.sqrt(source @ source) + target / np.sqrt(target @ target)
    if axis @ axis < 1e-8:  # Antiparallel, as when two consecutive blocks have the same cached geometry.
        axis = np.cross(source, np.eye(3)[np.abs(source).argmin()])
    return 2 * axis[:, None] * axis / (axis @ axis) - np.eye(3)


def _optimize_conformer(
    positions: Array, blocks: list[RigidBlock], terms: ForceFieldTerms, rng: np.random.Generator, noise_kcal_mol: float
) -> Array:
    block_order = [atom for block in blocks for atom in block.atoms]
    new_indices = np.argsort(block_order)
    positions, terms = positions[block_order], select_terms(terms, block_order)
    # The first of three sweeps includes only the blocks placed so far; the other two include all atoms.
    rows = []
    for block in blocks[1:]:
        start = new_indices[block.atoms[0]]
        rows.append((new_indices[block.anchor], start, start + block.subtree_atom_count, start + len(block.atoms)))
    rotors = np.tile(np.array(rows, dtype=np.int64).reshape(-1, 4), (3, 1))
    rotors[len(rows) :, 3] = len(block_order)
    scan_torsions(positions, terms, rotors, rng.uniform(0, noise_kcal_mol, (len(rotors), SCAN_STEP_COUNT)))
    minimize_energy(positions, terms, 400, 0.03)
    return positions[new_indices]


def _find_geometry_error(positions: Array, graph: MolecularGraph, terms: ForceFieldTerms) -> str:
    """Return why `positions` is not an acceptable conformer, or an empty string."""
    center, a, b, c = positions[terms.volumes.T]
    volumes = np.einsum("ij,ij->i", a - center, np.cross(b - center, c - center))
    if (volumes * terms.volume_parameters[:, 1] < 0).any():
        return "the specified stereocenters are incompatible"
    for *atoms, is_cis in find_stereo_double_bonds(graph):
        u, v, w = np.diff(positions[atoms], axis=0)
        if (np.cross(u, v) @ np.cross(v, w) > 0) != is_cis:
            return "a double bond cannot have the specified E or Z configuration"
    squared_norms = (positions * positions).sum(axis=1)
    distances = np.sqrt(np.abs(squared_norms[:, None] + squared_norms - 2 * positions @ positions.T))
    bond_deviations = np.abs(distances[tuple(terms.bonds.T)] - terms.bond_parameters[:, 1])
    first, vertex, second = terms.angles.T
    u, v, w = distances[first, vertex], distances[second, vertex], distances[first, second]
    angles = np.arccos(np.clip((u * u + v * v - w * w) / (2 * u * v), -1, 1))
    angle_deviations = np.abs(angles - np.arccos(terms.angle_parameters[:, 1]))
    if not (
        (bond_deviations < _MAX_BOND_DEVIATION_ANGSTROM).all() and (angle_deviations < _MAX_ANGLE_DEVIATION_RAD).all()
    ):
        return "the rings are too strained, or the stereochemistry is impossible"
    if (distances < _MIN_FRACTION_OF_REPULSION_RANGE * terms.repulsion_ranges).any():
        return "atoms overlap"
    return ""
