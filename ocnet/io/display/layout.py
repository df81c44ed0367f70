"""2D coordinates for structural formulas. The ligands of a metal complex are spread around the metal."""

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdCoordGen, rdDepictor

from ocnet.arrays import Array
from ocnet.chem.materials import find_material
from ocnet.chem.metals import find_metals
from ocnet.chem.molecule import MAX_ATOM_COUNT, MAX_SMILES_LENGTH

# In RDKit's drawing units, where a bond is 1.5 long.
_MIN_ATOM_DISTANCE, _MIN_LIGAND_DISTANCE = 0.7, 1.6
_LIGAND_SHIFTS = np.arange(0.5, 12, 0.5)
_MAX_COORDGEN_ATOM_COUNT = 200


def build_depiction(smiles: object) -> Chem.Mol | None:
    """Return the molecule for `smiles`, which can be a material's name, with 2D coordinates; None if it is invalid.

    The atoms keep the order of the SMILES.
    """
    if not isinstance(smiles, str) or not smiles.isascii() or not 0 < len(smiles) <= MAX_SMILES_LENGTH:
        return None
    material = find_material(smiles)
    with rdBase.BlockLogs():
        structure = Chem.MolFromSmiles(material.smiles if material else smiles)
    if structure is None or not 0 < structure.GetNumAtoms() <= MAX_ATOM_COUNT:
        return None
    metals = list(find_metals(structure))
    if len(metals) != 1 or not _build_complex_layout(structure, int(metals[0])):
        _compute_positions(structure)
    return structure


def _compute_positions(structure: Chem.Mol) -> Array:
    """Add a conformer to `structure`. The slower CoordGen is used only where RDKit's own layout overlaps."""
    rdDepictor.Compute2DCoords(structure, useRingTemplates=True)
    positions = structure.GetConformer().GetPositions()
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    if np.triu(distances < _MIN_ATOM_DISTANCE, 1).any() and len(positions) <= _MAX_COORDGEN_ATOM_COUNT:
        rdCoordGen.AddCoords(structure)
        rdDepictor.NormalizeDepiction(structure, canonicalize=0)
    return structure.GetConformer().GetPositions()


def _build_complex_layout(structure: Chem.Mol, metal: int) -> bool:
    """Give each ligand a sector, and lengthen the metal's bonds until none overlap. Return False for one ligand."""
    donors = [atom.GetIdx() for atom in structure.GetAtomWithIdx(metal).GetNeighbors()]
    detached = Chem.RWMol(structure)
    for donor in donors:
        detached.RemoveBond(metal, donor)
    ligands = [list(atoms) for atoms in Chem.GetMolFrags(detached) if metal not in atoms]
    if len(ligands) < 2 or not all(set(atoms) & set(donors) for atoms in ligands):
        return False

    positions, directions = np.zeros(structure.GetNumAtoms(), complex), np.zeros(structure.GetNumAtoms(), complex)
    ligand_indices = np.full(structure.GetNumAtoms(), -1)
    for index, atoms in enumerate(ligands):
        points = _compute_ligand_positions(structure, metal, atoms)
        axis = points[np.isin(atoms, donors)].mean()
        direction = np.exp(2j * np.pi * (index / len(ligands) + (0.25 if len(ligands) % 2 else 0)))
        positions[atoms] = points * direction * np.exp(-1j * np.angle(axis))
        directions[atoms], ligand_indices[atoms] = direction, index
    is_other_ligand = ligand_indices[:, None] != ligand_indices
    for shift in _LIGAND_SHIFTS:
        shifted = positions + shift * directions
        if np.abs(shifted[:, None] - shifted)[is_other_ligand].min() > _MIN_LIGAND_DISTANCE:
            break
    conformer = Chem.Conformer(structure.GetNumAtoms())
    conformer.SetPositions(np.column_stack([shifted.real, shifted.imag, np.zeros(len(shifted))]))
    conformer.Set3D(False)
    structure.AddConformer(conformer)
    return True


def _compute_ligand_positions(structure: Chem.Mol, metal: int, atoms: list[int]) -> np.ndarray:
    """Return the ligand's positions as complex numbers, with its chelate ring closed at the origin."""
    kept = sorted([metal, *atoms])
    chelate = Chem.RWMol(structure)
    for bond in chelate.GetAtomWithIdx(metal).GetBonds():
        bond.SetBondType(Chem.BondType.SINGLE)  # A dative bond does not close a ring.
    chelate.GetAtomWithIdx(metal).SetChiralTag(Chem.ChiralType.CHI_UNSPECIFIED)
    for index in sorted(set(range(structure.GetNumAtoms())) - set(kept), reverse=True):
        chelate.RemoveAtom(index)
    chelate.UpdatePropertyCache(strict=False)
    Chem.GetSymmSSSR(chelate)
    points = _compute_positions(chelate) @ np.array([1, 1j, 0])
    return np.delete(points - points[kept.index(metal)], kept.index(metal))
