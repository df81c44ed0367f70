"""Plausibility checks on the coordinates of a structure that has bonds."""

import numpy as np
from rdkit import Chem

from ocnet.arrays import Array, BoolArray
from ocnet.chem.connectivity import compute_distance_matrix, get_covalent_radii_angstrom
from ocnet.chem.metals import ALKALI_METALS, find_metals
from ocnet.errors import ItemError
from ocnet.units import ANGSTROM_PER_BOHR

# The deviation of one bond from the sum of the single-bond radii, and the median ratio of length to expected length.
_BOND_DEVIATION_RANGE_ANGSTROM = (-0.55, 0.45)
_IONIC_BOND_DEVIATION_RANGE_ANGSTROM = (-1.0, 1.0)
_HEAVY_BOND_RATIO_RANGE = (0.87, 1.13)
_HYDROGEN_BOND_RATIO_RANGE = (0.75, 1.25)  # X-ray structures have short bonds to hydrogen.
_MIN_BOND_COUNT_FOR_MEDIAN = 3
_MIN_NONBONDED_RATIO = 0.8  # of the sum of the covalent radii
_SHORTENING_BY_BOND_ORDER = ([1, 1.5, 2, 3], [0, 0.12, 0.18, 0.32])  # Å
_SP_SHORTENING_ANGSTROM = 0.07
_PLANE_TOLERANCE_ANGSTROM = 0.02
_MAX_ERROR_OF_REAL_LENGTH_ANGSTROM = 0.09
_UNIFORM_TOLERANCE, _MIN_UNIFORM_FRACTION = 0.01, 0.7
_TETRAHEDRAL_CENTER = Chem.MolFromSmarts("[#5,#6,#7,#14,#15,#16;X4;D3,D4]")


class _BondTable:
    """The actual and the expected length of each bond of a structure."""

    def __init__(self, structure: Chem.Mol) -> None:
        self.positions: Array = structure.GetConformer().GetPositions()
        self.atomic_numbers = np.array([atom.GetAtomicNum() for atom in structure.GetAtoms()], dtype=int)
        orders = Chem.GetAdjacencyMatrix(structure, useBO=True, force=True)
        orders = np.maximum(orders, orders.T)
        self.adjacency: BoolArray = orders > 0
        self.bonds = np.argwhere(np.triu(self.adjacency))
        first, second = self.bonds.T
        self.radii = get_covalent_radii_angstrom(self.atomic_numbers)
        self.lengths = np.linalg.norm(self.positions[first] - self.positions[second], axis=1)
        self.single_lengths = self.radii[first] + self.radii[second]
        self.expected_lengths = self.single_lengths - np.interp(orders[first, second], *_SHORTENING_BY_BOND_ORDER)
        is_next_to_triple_bond = (orders == 3).any(axis=1)[self.bonds].any(axis=1) & (orders[first, second] == 1)
        self.expected_lengths -= _SP_SHORTENING_ANGSTROM * is_next_to_triple_bond
        is_metal = np.isin(self.atomic_numbers, ALKALI_METALS)
        is_metal[find_metals(structure)] = True
        self.is_ionic = is_metal[self.bonds].any(axis=1)
        self.is_to_hydrogen = (self.atomic_numbers[self.bonds] == 1).any(axis=1) & ~self.is_ionic
        self.is_heavy = ~self.is_ionic & ~self.is_to_hydrogen


def is_flat_drawing(structure: Chem.Mol) -> bool:
    """Return whether the conformer of `structure` is a 2D depiction and not a geometry, whatever its 3D flag says.

    A depiction lies in one plane, and has either a flattened tetrahedral center or one length for unlike bonds. A
    planar molecule with real bond lengths, in Å or in bohr, is not a depiction.
    """
    if not _is_planar(structure.GetConformer().GetPositions()):
        return False
    if _has_tetrahedral_center(structure):
        return True
    table = _BondTable(structure)
    if not len(lengths := table.lengths[table.is_heavy if table.is_heavy.any() else table.is_to_hydrogen]):
        return False
    median = np.median(lengths)
    if np.mean(np.abs(lengths - median) <= _UNIFORM_TOLERANCE * median) < _MIN_UNIFORM_FRACTION:
        return False
    errors = np.abs(np.outer([1, ANGSTROM_PER_BOHR], table.lengths) - table.expected_lengths)[:, ~table.is_ionic]
    return bool(errors.max(axis=1).min() > _MAX_ERROR_OF_REAL_LENGTH_ANGSTROM)


def validate_coordinates(structure: Chem.Mol) -> None:
    """Check that the conformer of `structure` is a plausible geometry in Å. Separate fragments may overlap.

    Raises:
        ItemError: For a non-finite coordinate, implausible bond lengths, a flattened tetrahedral center, or
            overlapping atoms in one fragment.
    """
    table = _BondTable(structure)
    if not np.isfinite(table.positions).all():
        raise ItemError("input", "a coordinate is not a number")
    for is_selected, (lower, upper) in (
        (table.is_heavy, _HEAVY_BOND_RATIO_RANGE),
        (table.is_to_hydrogen, _HYDROGEN_BOND_RATIO_RANGE),
        (~table.is_ionic, _HYDROGEN_BOND_RATIO_RANGE),
    ):
        ratios = table.lengths[is_selected] / table.expected_lengths[is_selected]
        if len(ratios) >= _MIN_BOND_COUNT_FOR_MEDIAN and not lower < (ratio := float(np.median(ratios))) < upper:
            raise create_scale_error(ratio)
    lowers, uppers = np.where(
        table.is_ionic[:, None], _IONIC_BOND_DEVIATION_RANGE_ANGSTROM, _BOND_DEVIATION_RANGE_ANGSTROM
    ).T
    deviations = table.lengths - table.single_lengths
    for bond in np.flatnonzero((deviations < lowers) | (deviations > uppers))[:1]:
        raise ItemError(
            "input",
            f"implausible bond length: {_describe_pair(structure, *table.bonds[bond])} are {table.lengths[bond]:.2f} Å "
            f"apart, where about {table.expected_lengths[bond]:.2f} Å is expected",
        )
    if _is_planar(table.positions) and _has_tetrahedral_center(structure):
        raise ItemError(
            "input", "the coordinates are a flat drawing: a tetrahedral atom is coplanar with its neighbors"
        )
    fragment_indices = np.zeros(len(table.positions), int)
    for index, atoms in enumerate(Chem.GetMolFrags(structure)):
        fragment_indices[list(atoms)] = index
    is_close = compute_distance_matrix(table.positions) < _MIN_NONBONDED_RATIO * (table.radii[:, None] + table.radii)
    is_overlap = is_close & ~table.adjacency & (fragment_indices[:, None] == fragment_indices)
    for pair in np.argwhere(np.triu(is_overlap, 1))[:1]:
        raise ItemError("input", f"{_describe_pair(structure, *pair)} overlap, but are not bonded")


def create_scale_error(ratio: float) -> ItemError:
    """Return the error for coordinates whose bond lengths are `ratio` times the expected ones."""
    is_bohr = abs(ratio * ANGSTROM_PER_BOHR - 1) < 0.12
    hint = "the coordinates seem to be in bohr; convert them to Å" if is_bohr else "are the coordinates 3D and in Å?"
    return ItemError("input", f"implausible bond lengths, {ratio:.2f} times the expected ones: {hint}")


def _is_planar(positions: Array) -> bool:
    if len(positions) < 2 or not np.isfinite(positions).all():
        return False
    centered = positions - positions.mean(axis=0)
    normal = np.linalg.eigh(centered.T @ centered)[1][:, 0]
    return bool(np.abs(centered @ normal).max() < _PLANE_TOLERANCE_ANGSTROM)


def _has_tetrahedral_center(structure: Chem.Mol) -> bool:
    structure = Chem.Mol(structure)
    structure.UpdatePropertyCache(strict=False)
    return structure.HasSubstructMatch(_TETRAHEDRAL_CENTER)


def _describe_pair(structure: Chem.Mol, first: int, second: int) -> str:
    return "atoms " + " and ".join(f"{i + 1} ({structure.GetAtomWithIdx(int(i)).GetSymbol()})" for i in (first, second))
