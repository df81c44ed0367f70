"""Bonds, bond orders and formal charges from coordinates alone."""

from itertools import combinations

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdMolTransforms

from ocnet.arrays import Array
from ocnet.chem.connectivity import compute_distance_matrix, enumerate_dihedrals, get_covalent_radii_angstrom, is_bonded
from ocnet.chem.coordinate_checks import create_scale_error
from ocnet.chem.geometry import Geometry
from ocnet.chem.metals import ALKALI_METALS, find_metals
from ocnet.chem.standardization.lewis import assign_bond_orders
from ocnet.errors import ItemError

_BOND_TOLERANCE_ANGSTROM = 0.4
_MAX_METAL_HYDRIDE_ANGSTROM = 1.8
_MAX_OVERLAP_ANGSTROM = 0.55
_CHARGE_SEPARATED_CARBONS = Chem.MolFromSmarts("[#6+].[#6-]")  # the closed-shell form of a diradical
_MAX_NEAREST_NEIGHBOR_RATIO = 1.25  # of the distance to the sum of the covalent radii, for the median atom
_MIN_NEAREST_NEIGHBOR_RATIO = 0.65
_CARBONYL = Chem.MolFromSmarts("[OX1]=[#6]")
_MAX_CARBONYL_ANGSTROM = 1.33  # The C–O bond of a phenol is 1.36 Å long.
_PRIMARY_IMINE = Chem.MolFromSmarts("[NX2H1]=[#6]")
_MAX_IMINE_ANGSTROM = 1.36
_ALKENE = Chem.MolFromSmarts("[#6X3]=[#6X3]")
_MAX_ALKENE_ANGSTROM = 1.45
_MAX_PYRAMIDAL_ANGLE_SUM_DEG = 340  # A tetrahedral carbon without one hydrogen has 328°, and a fullerene carbon 348°.
_MAX_ALKENE_TWIST_DEG = 30


def perceive_bonds(geometry: Geometry) -> Chem.Mol:
    """Return the closed-shell structure of `geometry`, with its atom order and coordinates.

    Raises:
        ItemError: If the coordinates are invalid, no closed shell has these atoms and this charge, or the bond
            lengths contradict that closed shell, as they do if hydrogens or the charge are missing.
    """
    numbers, positions = geometry.atomic_numbers, np.asarray(geometry.positions_angstrom, dtype=float)
    if not np.isfinite(positions).all():
        raise ItemError("input", "a coordinate is not a number")
    if (numbers.sum() - geometry.charge) % 2:
        reason = (
            f"open-shell: an odd number of electrons at charge {geometry.charge}; is a hydrogen or the charge missing?"
        )
        raise ItemError("unsupported", reason)
    structure = Chem.RWMol()
    for number in numbers.tolist():
        atom = Chem.Atom(number)
        atom.SetNoImplicit(True)
        structure.AddAtom(atom)
    conformer = Chem.Conformer(len(numbers))
    conformer.SetPositions(positions)
    structure.AddConformer(conformer)
    radii = get_covalent_radii_angstrom(numbers)
    distances = compute_distance_matrix(positions)
    _validate_scale(distances, radii)
    radii[np.isin(numbers, ALKALI_METALS)] = -np.inf
    elongations = distances - radii[:, None] - radii
    np.fill_diagonal(elongations, np.inf)
    if (elongations < -_MAX_OVERLAP_ANGSTROM).any():
        raise ItemError("input", "two atoms overlap: are the coordinates in Å?")
    bonded = is_bonded(distances, radii[:, None] + radii, tolerance_angstrom=_BOND_TOLERANCE_ANGSTROM)
    for metal in find_metals(structure):
        # The middle atom of a four-membered chelate is within bonding distance of the metal, but is not bonded to it.
        is_between_donors = (bonded & bonded[metal]).sum(axis=1) > 1
        is_spurious = is_between_donors | ((numbers == 1) & (distances[metal] > _MAX_METAL_HYDRIDE_ANGSTROM))
        bonded[metal, is_spurious] = bonded[is_spurious, metal] = False
    for hydrogen in np.flatnonzero((numbers == 1) & ~bonded.any(axis=1))[:1]:
        raise ItemError("input", f"implausible bond lengths: atom {hydrogen + 1} (H) is bonded to no other atom")
    pairs = np.argwhere(np.triu(bonded)).tolist()
    for first, second in pairs:
        structure.AddBond(first, second, Chem.BondType.SINGLE)
    pi_bond_rewards = {index: -0.1 * elongations[first, second] for index, (first, second) in enumerate(pairs)}
    result = assign_bond_orders(structure, geometry.charge, pi_bond_rewards)
    if result is None or result.HasSubstructMatch(_CHARGE_SEPARATED_CARBONS):
        reason = f"no closed-shell molecule of charge {geometry.charge} fits these atoms; are all hydrogens present?"
        raise ItemError("input", reason)
    _validate_double_bonds(result, distances)
    return result


def _validate_scale(distances: Array, radii: Array) -> None:
    """Raise ItemError if the typical atom has no neighbor at a bonding distance, as with coordinates in bohr."""
    if len(radii) > 1:
        ratios = distances / (radii[:, None] + radii)
        np.fill_diagonal(ratios, np.inf)
        ratio = float(np.median(ratios.min(axis=1)))
        if not _MIN_NEAREST_NEIGHBOR_RATIO < ratio < _MAX_NEAREST_NEIGHBOR_RATIO:
            raise create_scale_error(ratio)


def _validate_double_bonds(structure: Chem.Mol, distances: Array) -> None:
    """Raise ItemError if a double bond of `structure` has the geometry of a single bond."""
    contradicted = [
        pair
        for pattern, max_length in ((_CARBONYL, _MAX_CARBONYL_ANGSTROM), (_PRIMARY_IMINE, _MAX_IMINE_ANGSTROM))
        for pair in structure.GetSubstructMatches(pattern)
        if distances[pair] > max_length
    ]
    contradicted += [
        pair
        for pair in structure.GetSubstructMatches(_ALKENE)
        if distances[pair] > _MAX_ALKENE_ANGSTROM and _has_single_bond_geometry(structure, *pair)
    ]
    for first, second in contradicted[:1]:
        symbols = "=".join(structure.GetAtomWithIdx(atom).GetSymbol() for atom in (first, second))
        raise ItemError(
            "input",
            f"at charge {Chem.GetFormalCharge(structure)} atoms {first + 1} and {second + 1} would form a {symbols} "
            f"bond, but they are {distances[first, second]:.2f} Å apart: are hydrogens or the charge missing?",
        )


def _has_single_bond_geometry(structure: Chem.Mol, first: int, second: int) -> bool:
    """Return whether both carbons are pyramidal, or the bond is a twisted link between two rings."""
    conformer = structure.GetConformer()
    neighbors = {atom: [a.GetIdx() for a in structure.GetAtomWithIdx(atom).GetNeighbors()] for atom in (first, second)}
    angle_sums = (
        sum(rdMolTransforms.GetAngleDeg(conformer, a, atom, c) for a, c in combinations(adjacent, 2))
        for atom, adjacent in neighbors.items()
    )
    if max(angle_sums) < _MAX_PYRAMIDAL_ANGLE_SUM_DEG:
        return True
    if structure.GetBondBetweenAtoms(first, second).IsInRing():
        return False
    dihedral, *_ = enumerate_dihedrals(neighbors[first], first, second, neighbors[second])
    twist_deg = 90 - abs(90 - abs(rdMolTransforms.GetDihedralDeg(conformer, *dihedral)))
    return twist_deg > _MAX_ALKENE_TWIST_DEG and all(structure.GetAtomWithIdx(atom).IsInRing() for atom in neighbors)
