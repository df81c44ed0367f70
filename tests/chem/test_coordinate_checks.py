import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem import rdDepictor
from scipy.spatial.transform import Rotation

from ocnet.chem.conformer import embed
from ocnet.chem.coordinate_checks import is_flat_drawing
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import from_conformer, from_geometry, parse_smiles
from ocnet.errors import ItemError

BOHR_PER_ANGSTROM = 1.8897
ROTATION = Rotation.from_rotvec([0.3, 0.9, -0.4]).as_matrix()


def set_positions(structure, positions):
    structure, conformer = Chem.Mol(structure), Chem.Conformer(structure.GetNumAtoms())
    conformer.SetPositions(positions)
    structure.RemoveAllConformers()
    structure.AddConformer(conformer)
    return structure


def build_conformer(smiles, scale=1.0):
    molecule = parse_smiles(smiles)
    return set_positions(molecule.graph, scale * embed(molecule).positions_angstrom)


def build_drawing(smiles, has_hydrogens, bond_length=1.5):
    structure = Chem.AddHs(Chem.MolFromSmiles(smiles)) if has_hydrogens else Chem.MolFromSmiles(smiles)
    rdDepictor.Compute2DCoords(structure, bondLength=bond_length)
    return set_positions(structure, structure.GetConformer().GetPositions() @ ROTATION)


def to_geometry(structure):
    return Geometry(np.array([a.GetAtomicNum() for a in structure.GetAtoms()]), structure.GetConformer().GetPositions())


@pytest.mark.parametrize("smiles", ["Cc1cccs1", "N#Cc1ccc(-c2ccccc2)cc1", "CC(C)(C)c1ccccc1", "c1ccc2[nH]ccc2c1"])
@pytest.mark.parametrize("has_hydrogens", [False, True])
@pytest.mark.parametrize("bond_length", [0.825, 1.0, 1.5, 1.54, 14.4])
def test_is_flat_drawing_detects_depiction_in_any_plane_and_scale(smiles, has_hydrogens, bond_length):
    assert is_flat_drawing(build_drawing(smiles, has_hydrogens, bond_length))


@pytest.mark.parametrize("smiles", ["c1ccccc1", "c1ccc2cc3ccccc3cc2c1", "c1ccsc1", "C=C", "N#Cc1ccccc1", "O"])
@pytest.mark.parametrize("scale", [1, BOHR_PER_ANGSTROM])
def test_is_flat_drawing_accepts_planar_geometry(smiles, scale):
    structure = build_conformer(smiles, scale)
    assert not is_flat_drawing(structure)
    assert not is_flat_drawing(Chem.RemoveHs(structure))


@pytest.mark.parametrize("smiles", ["c1ccccc1", "CN(C)c1ccc(C#N)cc1", "C=O"])
@pytest.mark.parametrize(("scale", "message"), [(BOHR_PER_ANGSTROM, "bohr"), (0.1, "in Å"), (100, "in Å"), (1.3, "Å")])
def test_constructors_reject_scaled_coordinates(smiles, scale, message):
    structure = build_conformer(smiles, scale)
    with pytest.raises(ItemError, match="implausible bond length"):
        from_conformer(structure)
    with pytest.raises(ItemError, match=message):
        from_geometry(to_geometry(structure))


def test_from_conformer_rejects_displaced_and_overlapping_atoms():
    structure = build_conformer("Clc1ccccc1")
    positions = structure.GetConformer().GetPositions()
    positions[0] += 0.5 * (positions[0] - positions[1])
    with pytest.raises(ItemError, match=r"atoms 1 \(Cl\) and 2 \(C\) are 2\.\d\d Å apart"):
        from_conformer(set_positions(structure, positions))
    structure = build_conformer("CC")
    positions = structure.GetConformer().GetPositions()
    positions[3] = positions[2]
    with pytest.raises(ItemError, match="overlap"):
        from_conformer(set_positions(structure, positions))


@pytest.mark.parametrize("bond_length", [1.2, 1.4, 1.5])
def test_from_geometry_rejects_drawing(bond_length):
    with pytest.raises(ItemError, match=r"implausible bond length|flat drawing"):
        from_geometry(to_geometry(build_drawing("Cc1ccccc1", True, bond_length)))


@pytest.mark.parametrize(
    ("smiles", "hydrogen_smarts"),
    [("Oc1ccccc1O", "O[#1]"), ("Nc1ccc(N)cc1", "N[#1]"), ("c1ccc2CCCCc2c1", "[C;!$(*c)][#1]")],
)
def test_from_geometry_rejects_missing_hydrogen_pair(smiles, hydrogen_smarts):
    structure = build_conformer(smiles)
    omitted = list(dict(structure.GetSubstructMatches(Chem.MolFromSmarts(hydrogen_smarts))).values())
    geometry = to_geometry(structure)
    incomplete = Geometry(
        np.delete(geometry.atomic_numbers, omitted), np.delete(geometry.positions_angstrom, omitted, 0)
    )
    with pytest.raises(ItemError, match="are hydrogens or the charge missing"):
        from_geometry(incomplete)


def test_from_geometry_rejects_dication_without_its_charge():
    dication = parse_smiles("CC[n+]1ccc(-c2cc[n+](CC)cc2)cc1")
    geometry = embed(dication)
    assert from_geometry(geometry)[0] == dication
    with pytest.raises(ItemError, match="the charge missing"):
        from_geometry(Geometry(geometry.atomic_numbers, geometry.positions_angstrom))
    neutral = parse_smiles("CCN1C=CC(=C2C=CN(CC)C=C2)C=C1")
    assert from_geometry(embed(neutral))[0] == neutral
