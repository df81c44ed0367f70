"""A molecule as a tree of rigid blocks: ring systems and single atoms, joined by rotatable bonds."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ocnet.arrays import Array
from ocnet.chem.graph import MolecularGraph
from ocnet.chem.mechanics.kernels import minimize_energy
from ocnet.chem.mechanics.terms import ForceFieldTerms

_START_COUNT = 6
_MAX_STRAIN_KCAL_MOL_PER_ATOM = 1.5


@dataclass
class RigidBlock:
    """A ring system or a single atom, with its terminal atoms."""

    atoms: list[int]  # the first is bonded to `anchor`
    anchor: int  # an atom of the parent block, or -1
    child_roots: list[int]  # the first atom of each child block
    subtree_atom_count: int = 0


def split_into_blocks(graph: MolecularGraph) -> list[RigidBlock]:
    """Return the blocks of `graph` in depth-first order from its central atom, so that each subtree is contiguous."""
    all_atoms = set(range(len(graph)))
    end_atom = list(graph.compute_bond_distances(0, all_atoms))[-1]
    first_distances = graph.compute_bond_distances(end_atom, all_atoms)
    second_distances = graph.compute_bond_distances(list(first_distances)[-1], all_atoms)
    central_atom = min(
        all_atoms, key=lambda a: (max(first_distances[a], second_distances[a]), -len(graph.neighbors[a]))
    )
    blocks: list[RigidBlock] = []
    parents, stack, visited = [], [(central_atom, -1, -1)], {central_atom}
    while stack:
        first, anchor, parent = stack.pop()
        block = RigidBlock([first], anchor, [])
        for atom in block.atoms:
            for neighbor in graph.neighbors[atom]:
                if neighbor in visited:
                    continue
                visited.add(neighbor)
                if (atom, neighbor) in graph.ring_size_by_bond or len(graph.neighbors[neighbor]) == 1:
                    block.atoms.append(neighbor)
                else:
                    block.child_roots.append(neighbor)
                    stack.append((neighbor, atom, len(blocks)))
        blocks.append(block)
        parents.append(parent)
    for block, parent in zip(reversed(blocks), reversed(parents), strict=True):
        block.subtree_atom_count += len(block.atoms)
        if parent >= 0:
            blocks[parent].subtree_atom_count += block.subtree_atom_count
    return blocks


def select_terms(terms: ForceFieldTerms, atoms: list[int]) -> ForceFieldTerms:
    """Return those of `terms` that involve only `atoms`, renumbered in the order of `atoms`."""
    new_indices = np.full(len(terms.repulsion_ranges), -1)
    new_indices[atoms] = np.arange(len(atoms))
    parts = []
    for indices, parameters in zip(terms[0:8:2], terms[1:8:2], strict=True):
        renumbered = new_indices[indices]
        is_included = renumbered.min(axis=1) >= 0
        parts += [renumbered[is_included], parameters[is_included]]
    return ForceFieldTerms._make([*parts, terms.repulsion_ranges.take(atoms, 0).take(atoms, 1)])


def optimize_block(terms: ForceFieldTerms, attempt: int) -> Array:
    """Return read-only positions that minimize the `terms` of one block. A higher `attempt` uses more starts."""
    # Rounding gives one cache key to the same ring in slightly different environments.
    bond_grid = np.array([100, 0.02])
    torsion_parameters = terms.torsion_parameters.copy()
    torsion_parameters[:, 1] = torsion_parameters[:, 1].round()
    rounded = terms._replace(
        bond_parameters=(terms.bond_parameters / bond_grid).round() * bond_grid, torsion_parameters=torsion_parameters
    )
    return _optimize_cached_block(tuple((part.tobytes(), part.dtype, part.shape) for part in rounded), attempt)


@lru_cache(maxsize=512)
def _optimize_cached_block(
    serialized_terms: tuple[tuple[bytes, np.dtype, tuple[int, ...]], ...], attempt: int
) -> Array:
    """Return the lowest minimum of several starts. A rigid block stops at the first start that leaves it unstrained."""
    terms = ForceFieldTerms(
        *(np.frombuffer(data, dtype).reshape(shape).copy() for data, dtype, shape in serialized_terms)
    )
    rng = np.random.default_rng(attempt)
    initial_positions = _estimate_positions(terms)
    is_flexible = np.count_nonzero(terms.torsion_parameters[:, 2]) > 9
    # Torsion and planarity terms would trap a noisy start in a local minimum, so the first minimization omits them.
    is_chiral = terms.volume_parameters[:, 1] != 0
    reduced_terms = terms._replace(
        torsions=terms.torsions[:0],
        volumes=terms.volumes[is_chiral],
        volume_parameters=terms.volume_parameters[is_chiral],
    )
    best_energy, best_positions = np.inf, initial_positions
    for start in range(_START_COUNT * (attempt + 1)):
        positions = (-1) ** start * initial_positions + rng.normal(
            0, min(0.1 + 0.1 * start, 1.5), initial_positions.shape
        )
        minimize_energy(positions, reduced_terms, 60, 1.0)
        energy = minimize_energy(positions, terms, 300, 0.2)
        if energy < best_energy:
            best_energy, best_positions = energy, positions
        if best_energy < _MAX_STRAIN_KCAL_MOL_PER_ATOM * len(initial_positions) and (
            not is_flexible or start >= 3 * (attempt + 1)
        ):
            break
    best_positions.flags.writeable = False
    return best_positions


def _estimate_positions(terms: ForceFieldTerms) -> Array:
    """Return positions by classical multidimensional scaling of the shortest paths along bonds and across angles."""
    atom_count = len(terms.repulsion_ranges)
    distances = np.full((atom_count, atom_count), 1e3)
    np.fill_diagonal(distances, 0)
    distances[tuple(terms.bonds.T)] = distances[tuple(terms.bonds.T[::-1])] = terms.bond_parameters[:, 1]
    first, vertex, second = terms.angles.T
    u, v = distances[first, vertex], distances[second, vertex]
    end_distances = np.sqrt(u * u + v * v - 2 * u * v * terms.angle_parameters[:, 1])
    distances[first, second] = distances[second, first] = np.minimum(distances[first, second], end_distances)
    for intermediate in range(atom_count):
        np.minimum(distances, distances[intermediate, :, None] + distances[intermediate], out=distances)
    squared = distances**2
    centered = squared - squared.mean(axis=0) - squared.mean(axis=1)[:, None] + squared.mean()
    eigenvalues, eigenvectors = np.linalg.eigh(-centered / 2)
    positions = np.zeros((atom_count, 3))
    positions[:, : min(atom_count, 3)] = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)))[:, :-4:-1]
    return positions
