"""Hydrogens for the carbons of a structure that was refined or deposited without them."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from rdkit import Chem, rdBase
from scipy.optimize import LinearConstraint, milp

from ocnet.arrays import Array, IntArray
from ocnet.chem.connectivity import find_bonds, get_covalent_radii_angstrom, list_neighbors
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import MAX_ATOM_COUNT
from ocnet.film.forcefield.force_field import compute_angles_rad
from ocnet.film.fragments import BOND_TOLERANCE_ANGSTROM, Fragment

# A bond that is this much shorter than a single bond, 1.46 Å for C–C, favors a π bond.
_PI_CONTRACTION_ANGSTROM = 0.06
_MIN_LINEAR_ANGLE_DEG, _MIN_PLANAR_ANGLE_SUM_DEG = 160, 348
_HETEROATOM_VALENCES = {7: 3, 8: 2, 16: 2, 34: 2}
_BOND_TYPES = (Chem.BondType.SINGLE, Chem.BondType.DOUBLE, Chem.BondType.TRIPLE)
_TIMEOUT_S = 10.0


def add_carbon_hydrogens(fragment: Fragment) -> Fragment:
    """Return `fragment` with the hydrogens that its bond lengths and angles imply, or unchanged if they imply none.

    The caller must confirm the count against a formula. Heteroatoms get no hydrogen, whose direction is unknown.
    """
    if fragment.has_overlap or fragment.is_periodic or len(geometry := fragment.geometry) > MAX_ATOM_COUNT:
        return fragment
    numbers, positions = geometry.atomic_numbers, geometry.positions_angstrom
    bonded = find_bonds(geometry, tolerance_angstrom=BOND_TOLERANCE_ANGSTROM)
    bonds = np.argwhere(np.triu(bonded))
    bounds = [_get_pi_bond_range(geometry, atom, neighbors) for atom, neighbors in enumerate(list_neighbors(bonded))]
    lengths = np.linalg.norm(np.subtract(*positions[bonds.T]), axis=1)
    costs = lengths - get_covalent_radii_angstrom(numbers)[bonds].sum(axis=1) + _PI_CONTRACTION_ANGSTROM
    incidence = (np.arange(len(numbers))[:, None, None] == bonds).any(axis=2).astype(float)
    constraint = LinearConstraint(incidence, *np.transpose(bounds))
    result = milp(costs, constraints=constraint, integrality=1, bounds=(0, 2), options={"time_limit": _TIMEOUT_S})
    if not result.success or (completed := _attach_hydrogens(geometry, bonds, result.x)) is None:
        return fragment
    occupancies = np.pad(fragment.occupancies, (0, len(completed) - len(geometry)), constant_values=1)
    return replace(fragment, geometry=completed, occupancies=occupancies, has_undercoordinated_carbon=False)


def _get_pi_bond_range(geometry: Geometry, atom: int, neighbors: list[int]) -> tuple[int, int]:
    """Return the least and the greatest number of π bonds that the element and the angles of `atom` allow."""
    number, degree = int(geometry.atomic_numbers[atom]), len(neighbors)
    if number != 6:
        count = max(_HETEROATOM_VALENCES.get(number, 0) - degree, 0)
        return count, count
    triples = np.array([(first, atom, last) for first, last in combinations(neighbors, 2)], dtype=int).reshape(-1, 3)
    angle_sum_deg = np.degrees(compute_angles_rad(geometry.positions_angstrom, triples).sum())
    if degree < 2:
        return 0, 2
    if degree == 2:
        return (2, 2) if angle_sum_deg > _MIN_LINEAR_ANGLE_DEG else (0, 1)
    count = int(degree == 3 and angle_sum_deg > _MIN_PLANAR_ANGLE_SUM_DEG)
    return count, count


def _attach_hydrogens(geometry: Geometry, bonds: IntArray, pi_bond_counts: Array) -> Geometry | None:
    structure = Chem.RWMol()
    for number in geometry.atomic_numbers.tolist():
        atom = Chem.Atom(number)
        atom.SetNoImplicit(number != 6)
        structure.AddAtom(atom)
    for (first, second), count in zip(bonds.tolist(), pi_bond_counts, strict=True):
        structure.AddBond(first, second, _BOND_TYPES[round(count)])
    conformer = Chem.Conformer(len(geometry))
    conformer.SetPositions(geometry.positions_angstrom)
    structure.AddConformer(conformer)
    with rdBase.BlockLogs():
        if Chem.SanitizeMol(structure, catchErrors=True):
            return None
    completed = Chem.AddHs(structure, addCoords=True)
    return Geometry(np.array([a.GetAtomicNum() for a in completed.GetAtoms()]), completed.GetConformer().GetPositions())
