"""One ordered structure from a disordered one, by integer programming.

A CIF file describes the average cell. Keeping every site above half occupancy fails for three parts, and on a
symmetry element it gives another compound: a chloronaphthalene on an inversion center has two half chlorines. The
program has one binary variable for each *part*, a set of atoms that are present together, and it

- never selects two parts that overlap,
- gives each molecule the composition that its occupancies add up to, if it can, and
- subject to that, maximizes the occupancy. The result has the crystal's symmetry wherever the composition allows it.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array, csr_array, eye_array, hstack

from ocnet.arrays import Array, BoolArray, IntArray
from ocnet.errors import ItemError
from ocnet.film.cif.atoms import CellAtoms
from ocnet.film.fragments import Contacts, find_contacts

# Two atoms overlap if they are this much closer than a single bond. A triple bond is 0.33 Å shorter.
_OVERLAP_ANGSTROM = 0.45
_MIN_HYDROGEN_BOND_ANGSTROM, _MAX_HYDROGEN_BOND_ANGSTROM = 0.7, 1.25
_MIN_HYDROGEN_SEPARATION_ANGSTROM = 1.25  # Water has 1.3 Å in an X-ray structure; staggered methyl sites have 1.0 Å.
_OCCUPANCY_TOLERANCE = 0.011  # Hydrogens often have their parent's occupancy rounded to two decimals.
_COMPOSITION_TOLERANCE = 0.55
# Costs for each atom, by priority. The last three break ties: by disorder group, file order and symmetry operation.
_COMPOSITION_COST, _OCCUPANCY_COST, _GROUP_COST, _SITE_COST, _OPERATION_COST = 1e5, 1e4, 10.0, 1.0, 1e-3
_TIMEOUT_S = 20.0


def resolve_disorder(atoms: CellAtoms, cell_angstrom: Array) -> CellAtoms:
    """Return the fully occupied `atoms` of `cell_angstrom`, with one consistent selection of the others.

    Raises:
        ItemError: The integer program found no solution in time.
    """
    if not atoms.is_partial.any():
        return atoms
    contacts = find_contacts(atoms.geometry, cell_angstrom)
    molecule_labels = contacts.label_fragments(len(atoms))
    conflicts = _find_conflicts(atoms, contacts)
    parts = _label_parts(atoms, contacts, molecule_labels, conflicts)
    partial = np.flatnonzero(atoms.is_partial)
    # (atoms, parts); the row of a fully occupied atom is empty.
    membership = csr_array((np.ones(len(partial)), (partial, parts[partial])), shape=(len(atoms), parts.max() + 1))

    first, second = conflicts
    exclusive = np.unique(parts[conflicts][:, (parts[first] >= 0) & (parts[first] < parts[second])], axis=1)
    identity = eye_array(membership.shape[1], format="csr")
    hard_rows = [
        (identity[exclusive[0]] + identity[exclusive[1]], 1),
        (_build_orphan_rows(atoms, contacts) @ membership, 0),
    ]
    is_heavy = atoms.atomic_numbers > 1
    is_allowed = np.ones(membership.shape[1])
    is_allowed[parts[first[(parts[first] >= 0) & (parts[second] < 0) & is_heavy[first] & is_heavy[second]]]] = 0

    # Minor parts often lack their hydrogens. In such a molecule, only those that form a part of their own are counted.
    is_in_heavy_part = np.isin(parts, parts[is_heavy])
    lacks_hydrogens = (atoms.atomic_numbers == 6) & atoms.is_partial & ~np.isin(parts, parts[~is_heavy])
    is_counted = is_heavy | ~is_in_heavy_part | ~np.isin(molecule_labels, molecule_labels[lacks_hydrogens])
    is_counted &= atoms.is_partial
    counted = np.flatnonzero(is_counted)
    rows = np.unique(np.c_[molecule_labels, atoms.atomic_numbers][counted], axis=0, return_inverse=True)[1]
    composition = csr_array((np.ones(len(counted)), (rows, counted)), shape=(rows.max() + 1, len(atoms)))

    costs = _compute_atom_costs(atoms) @ membership
    is_chosen = _solve_program(costs, is_allowed, hard_rows, composition @ membership, composition @ atoms.occupancies)
    return atoms.select(~atoms.is_partial | is_chosen[parts])


def _find_conflicts(atoms: CellAtoms, contacts: Contacts) -> IntArray:
    """Return the (2, conflicts) pairs of atoms that cannot both be present, in both orders."""
    first, second = contacts.first, contacts.second
    hydrogen_count = (atoms.atomic_numbers[[first, second]] == 1).sum(axis=0)
    floors = np.array([0, _MIN_HYDROGEN_BOND_ANGSTROM, _MIN_HYDROGEN_SEPARATION_ANGSTROM])[hydrogen_count]
    is_overlap = contacts.distances_angstrom < np.maximum(contacts.radius_sums_angstrom - _OVERLAP_ANGSTROM, floors)
    groups = np.abs(atoms.disorder_groups) * atoms.is_partial
    is_across_groups = (groups[first] != groups[second]) & (groups[first] > 0) & (groups[second] > 0)
    return np.array([first, second])[:, is_overlap | (is_across_groups & contacts.is_bond & (hydrogen_count == 0))]


def _label_parts(atoms: CellAtoms, contacts: Contacts, molecule_labels: IntArray, conflicts: IntArray) -> IntArray:
    """Return each atom's part, or −1 if it is fully occupied.

    A part is the atoms of one molecule that have the same symmetry operation, disorder group and occupancy, with two
    exceptions. Files reuse a group for independent side chains, so each chain is a part. And without a group, atoms
    of equal occupancy can be alternatives to each other; then each atom is a part.
    """
    occupancies, inverse = np.unique(atoms.occupancies, return_inverse=True)
    occupancy_classes = np.cumsum(np.diff(occupancies, prepend=0) > _OCCUPANCY_TOLERANCE)[inverse]
    keys = np.c_[molecule_labels, atoms.operation_indices, atoms.disorder_groups, occupancy_classes, atoms.is_partial]
    parts = np.unique(keys, axis=0, return_inverse=True)[1]
    first, second = parts[conflicts]
    is_split = np.isin(parts, first[first == second]) & (atoms.disorder_groups == 0)
    is_bond = contacts.is_bond | _find_hydrogen_parents(atoms, contacts)
    is_internal_bond = is_bond & (parts[contacts.first] == parts[contacts.second])
    clusters = replace(contacts, is_bond=is_internal_bond).label_fragments(len(atoms))
    carbon_counts, hydrogen_counts = (np.bincount(clusters, atoms.atomic_numbers == number) for number in (6, 1))
    parts = np.where(((carbon_counts > 1) & (hydrogen_counts > 0))[clusters], 2 * len(atoms) + clusters, parts)
    parts = np.where(is_split, len(atoms) + np.arange(len(atoms)), parts)
    labels = np.full(len(atoms), -1)
    labels[atoms.is_partial] = np.unique(parts[atoms.is_partial], return_inverse=True)[1]
    return labels


def _find_hydrogen_parents(atoms: CellAtoms, contacts: Contacts) -> BoolArray:
    """Return which contacts lead from a partial hydrogen to a possible parent; the nearest may be in another part."""
    first, second, distances = contacts.first, contacts.second, contacts.distances_angstrom
    is_in_range = (distances > _MIN_HYDROGEN_BOND_ANGSTROM) & (distances < _MAX_HYDROGEN_BOND_ANGSTROM)
    return (
        is_in_range & (atoms.atomic_numbers[first] == 1) & (atoms.atomic_numbers[second] > 1) & atoms.is_partial[first]
    )


def _build_orphan_rows(atoms: CellAtoms, contacts: Contacts) -> csr_array:
    """Return rows, each at most 0, that select a partial hydrogen only together with one of its possible parents."""
    first, second, is_parent = contacts.first, contacts.second, _find_hydrogen_parents(atoms, contacts)
    hydrogens = np.setdiff1d(first[is_parent], first[is_parent & ~atoms.is_partial[second]])
    parents = coo_array((np.ones(is_parent.sum()), (first[is_parent], second[is_parent])), shape=(len(atoms),) * 2)
    return (eye_array(len(atoms)) - parents).tocsr()[hydrogens]


def _compute_atom_costs(atoms: CellAtoms) -> Array:
    return (
        _OCCUPANCY_COST * (0.5 - atoms.occupancies)
        + _GROUP_COST * (np.abs(atoms.disorder_groups) > 1)
        + _SITE_COST * (atoms.site_indices / (atoms.site_indices.max() + 1) - 1)
        + _OPERATION_COST * atoms.operation_indices * np.log(atoms.atomic_numbers)
    )


def _solve_program(
    costs: Array, is_allowed: Array, hard_rows: list[tuple[csr_array, int]], counts: csr_array, target_counts: Array
) -> BoolArray:
    """Minimize `costs`·x over binary x ≤ `is_allowed`, with a penalty wherever `counts`·x misses `target_counts`.

    Each of `hard_rows` is a matrix and the upper bound of its product with x.
    """
    slack_count = 2 * len(target_counts)
    constraints = [
        LinearConstraint(hstack([matrix, csr_array((matrix.shape[0], slack_count))]), ub=upper_bound)
        for matrix, upper_bound in hard_rows
        if matrix.shape[0]
    ]
    slack = eye_array(len(target_counts))
    lower, upper = np.ceil(target_counts - _COMPOSITION_TOLERANCE), np.floor(target_counts + _COMPOSITION_TOLERANCE)
    result = milp(
        np.r_[costs, np.full(slack_count, _COMPOSITION_COST)],
        constraints=[*constraints, LinearConstraint(hstack([counts, slack, -slack]), lower, upper)],
        integrality=1,
        bounds=Bounds(0, np.r_[is_allowed, np.full(slack_count, np.inf)]),
        options={"time_limit": _TIMEOUT_S, "mip_rel_gap": 0},
    )
    if result.x is None:
        raise ItemError("unsupported", f"the disorder could not be resolved in {_TIMEOUT_S:g} s; keep one part only")
    return result.x[: len(costs)] > 0.5
