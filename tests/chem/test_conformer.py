from itertools import combinations

import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem import rdMolTransforms

from ocnet.chem.conformer import embed
from ocnet.chem.mechanics.blocks import _optimize_cached_block
from ocnet.chem.molecule import parse_smiles
from ocnet.errors import ItemError

PPY = "[c-]1ccccc1-c1ccccn1"
C60 = (
    "c12c3c4c5c1c1c6c7c2c2c8c3c3c9c4c4c%10c5c5c1c1c6c6c%11c7c2c2c7c8c3c3c8c9c4c4c9c%10c5c5c1c1c6c6c%11c2c2c7c3c3c8c4c4"
    "c9c5c1c1c6c2c3c41"
)


def build_structure(smiles):
    molecule = parse_smiles(smiles)
    structure, conformer = Chem.Mol(molecule.graph), Chem.Conformer(molecule.graph.GetNumAtoms())
    conformer.SetPositions(embed(molecule).positions_angstrom)
    structure.AddConformer(conformer)
    return structure


def measure_matches(smiles, smarts):
    """Return the lengths, angles or absolute dihedrals of the atoms of `smiles` that match `smarts`."""
    structure, pattern = build_structure(smiles), Chem.MolFromSmarts(smarts)
    getters = {2: rdMolTransforms.GetBondLength, 3: rdMolTransforms.GetAngleDeg, 4: rdMolTransforms.GetDihedralDeg}
    matches = structure.GetSubstructMatches(pattern)
    assert matches
    return np.abs([getters[len(match)](structure.GetConformer(), *match) for match in matches])


@pytest.mark.parametrize(
    ("smiles", "smarts", "expected", "tolerance"),
    [
        ("c1ccccc1", "cc", 1.39, 0.01),
        ("C=CC=C", "C-C", 1.46, 0.02),
        ("c1ccsc1", "cs", 1.71, 0.03),
        ("c1ccsc1", "csc", 92, 3),
        ("c1cc[se]c1", "c[se]", 1.86, 0.03),
        ("C[Ge](C)(C)C", "C[Ge]", 1.96, 0.03),
        ("c1ccc(B(c2ccccc2)c2ccccc2)cc1", "cBc", 120, 1),
        ("CC#N", "CC#N", 180, 1),
        ("Cn1ccc(=O)n(C)c1=O", "O=cn", 120, 4),
        (f"[Ir+3].{PPY}.{PPY}.{PPY}", "c[Ir]", 2.02, 0.03),
        ("C" * 24, "CCCC", 180, 3),
        ("c1csc(-c2cccs2)c1", "sc-cs", 165, 16),
        ("c1ccnc(-c2ccccn2)c1", "nc-cn", 180, 5),
        ("Oc1ccccc1-c1nc2ccccc2s1", "[#1]Oc[c;$(c-c)]", 0, 10),
        ("c1ccccc1/N=N\\c1ccccc1", "cN=Nc", 8, 10),
        ("c1ccccc1/C=C/c1ccccc1", "cC=Cc", 180, 5),
        ("C1CCCCC1", "CCCC", 55, 3),
    ],
)
def test_embed_reproduces_reference_lengths_and_angles(smiles, smarts, expected, tolerance):
    assert measure_matches(smiles, smarts) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("smiles", "smarts", "lower", "upper"),
    [
        ("c1ccccc1-c1ccccc1", "cc-cc", 35, 52),
        ("c1ccccc1N(c1ccccc1)c1ccccc1", "cc-Nc", 35, 52),
        ("c1ccccc1-c1c2ccccc2cc2ccccc12", "cc-cc", 65, 90),
        ("c1ccccc1-c1ncncn1", "cc-cn", 0, 5),
    ],
)
def test_embed_twists_biaryl_bonds(smiles, smarts, lower, upper):
    torsions = measure_matches(smiles, smarts)
    assert lower <= np.minimum(torsions, 180 - torsions).mean() <= upper


@pytest.mark.parametrize(
    ("smiles", "expected_trans_pairs"),
    [
        (f"[Ir+3].{PPY}.{PPY}.{PPY}", ["CN", "CN", "CN"]),
        (f"[Ir+3].{PPY}.{PPY}.CC(=O)C=C(C)[O-]", ["CO", "CO", "NN"]),
        (f"[Ir+3].{PPY}.{PPY}.[O-]C(=O)c1ccccn1", ["CN", "CO", "NN"]),
        (f"[Pt+2].{PPY}.CC(=O)C=C(C)[O-]", ["CO", "NO"]),
        ("[Al+3]" + ".[O-]c1cccc2cccnc12" * 3, ["NN", "NO", "OO"]),
        ("[Zn+2].c1cc2cc3ccc(cc4ccc(cc5ccc(cc1n2)[n-]5)n4)[n-]3", ["NN", "NN"]),
        ("[Zn+2]" + ".[O-]c1cccc2cccnc12" * 2, []),
    ],
)
def test_embed_builds_common_isomer_of_complex(smiles, expected_trans_pairs):
    structure = build_structure(smiles)
    metal = max(structure.GetAtoms(), key=Chem.Atom.GetAtomicNum)
    trans_pairs = [
        "".join(sorted(a.GetSymbol() + b.GetSymbol()))
        for a, b in combinations(metal.GetNeighbors(), 2)
        if rdMolTransforms.GetAngleDeg(structure.GetConformer(), a.GetIdx(), metal.GetIdx(), b.GetIdx()) > 160
    ]
    assert sorted(trans_pairs) == expected_trans_pairs


def test_embed_builds_spherical_c60():
    radii = np.linalg.norm(embed(parse_smiles(C60)).positions_angstrom, axis=1)
    assert np.ptp(radii) < 0.02 and radii.mean() == pytest.approx(3.55, rel=0.03)


def test_embed_builds_helicene_with_one_handedness():
    structure = build_structure("c1ccc2c(c1)ccc1ccc3ccc4ccc5ccc6ccccc6c5c4c3c12")
    inner_perimeter = structure.GetSubstructMatches(Chem.MolFromSmarts("[cR2;$(c([R2])[R2])]" * 4))
    torsions = [rdMolTransforms.GetDihedralDeg(structure.GetConformer(), *atoms) for atoms in inner_perimeter]
    assert len(torsions) > 1 and (min(torsions) > 15 or max(torsions) < -15)


@pytest.mark.parametrize(
    "smiles",
    [
        "C[C@H](CCCC(C)C)[C@H]1CC[C@@H]2[C@@]1(CC[C@H]3[C@H]2CC=C4[C@@]3(CC[C@@H](C4)O)C)C",
        "C/C=C\\C=C\\C=C/[C@H](F)Cl",
        "C1CCC/C=C/CC1",
        "C[S@](=O)c1ccccc1",
    ],
)
def test_embed_preserves_stereochemistry(smiles):
    structure = build_structure(smiles)
    Chem.AssignStereochemistryFrom3D(structure)
    assert Chem.MolToSmiles(Chem.RemoveHs(structure)) == Chem.CanonSmiles(smiles)


@pytest.mark.parametrize("smiles", ["C[C@]12CC[C@@](Cl)(C1)C(F)C2", "c1ccc#cc1"])
def test_embed_rejects_impossible_structures(smiles):
    with pytest.raises(ItemError, match="no 3D structure") as error:
        embed(parse_smiles(smiles))
    assert error.value.failure.kind == "geometry"


@pytest.mark.parametrize(
    "smiles", ["[He]", "[H][H]", "O", "C#C", "C=C=C", "C12C3C4C1C5C2C3C45", "c1ccsc1" + "c1cc(CCCCCC)c(s1)" * 38]
)
def test_embed_avoids_close_contacts_at_size_extremes(smiles):
    structure = build_structure(smiles)
    is_nonbonded = Chem.GetAdjacencyMatrix(structure) + np.eye(structure.GetNumAtoms()) == 0
    assert (Chem.Get3DDistanceMatrix(structure)[is_nonbonded] > 1.5).all()


def test_embed_is_independent_of_cache_state():
    molecule = parse_smiles("CCCCOc1ccc(-c2ccc(N(C)C3CCCCC3)cc2)cc1")
    _optimize_cached_block.cache_clear()
    expected = embed(molecule).positions_angstrom
    _optimize_cached_block.cache_clear()
    embed(parse_smiles("CCCOc1ccc(-c2ccccc2)cc1"), seed=3)
    assert np.array_equal(embed(molecule).positions_angstrom, expected)


@pytest.mark.parametrize(
    ("smiles", "expected_radii_angstrom"),
    [
        ("CCN(CC)c1ccc2cc(-c3nc4ccccc4s3)c(=O)oc2c1", [1.125, 1.373, 4.932]),
        ("F[B-]1(F)n2cccc2C=C2C=CC=[N+]12", [0.346, 1.502, 2.44]),
        ("[Ir+3].[c-]1ccccc1-c1ccccn1.[c-]1ccccc1-c1ccccn1.[c-]1ccccc1-c1ccccn1", [2.189, 2.527, 2.529]),
    ],
)
def test_embed_matches_released_conformers(smiles, expected_radii_angstrom):
    positions = embed(parse_smiles(smiles)).positions_angstrom
    principal_radii = np.sqrt(np.linalg.eigvalsh(positions.T @ positions / len(positions)))
    assert principal_radii == pytest.approx(expected_radii_angstrom, abs=0.02)
