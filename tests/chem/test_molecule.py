import csv
import pickle
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem

from ocnet.chem.conformer import embed
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import from_conformer, from_geometry, from_ligands, parse_smiles
from ocnet.errors import ItemError

PPY = "[c-]1ccccc1-c1ccccn1"
TWO_PPY = f"[Ir+3].{PPY}.{PPY}."
BODIPY = "Cc1ccc2n1[B-](F)(F)[N+]1=CC=CC1=C2"
RHODAMINE = "CCN(CC)c1ccc2cc3ccc(=[N+](C)C)cc-3oc2c1"
NOTATIONS = {
    "Kekulé and spaces": ["c1ccc2ccccc2c1", " C1=CC=C2C=CC=CC2=C1\n", "[cH:4]1ccc2ccccc2c1", "[H]c1ccc2ccccc2c1"],
    "stereo on hydrogens": ["C/C=C/c1ccccc1", "[H]/C(C)=C(/[H])c1ccccc1"],
    "spurious stereo": ["C=Cc1ccccc1", "[H]/C=C/c1ccccc1"],
    "nitro": ["O=N(=O)c1ccc(N)cc1", "[O-][N+](=O)c1ccc(N)cc1"],
    "Ir(ppy)3": [
        TWO_PPY + PPY,
        "c1ccc2c(c1)-c1cccc[n]1->[Ir]213(<-[n]2ccccc2-c2ccccc12)<-[n]1ccccc1-c1ccccc31",
        "c1ccc2c(c1)-c1cccc[n+]1[Ir-3]213([n+]2ccccc2-c2ccccc12)[n+]1ccccc1-c1ccccc31",
        "c1ccc2c(c1)C1=CC=CC=N1[Ir]213(N2=CC=CC=C2c2ccccc12)N1=CC=CC=C1c1ccccc31",
        "c1ccc(-c2ccccn2)c([Ir](c2ccccc2-c2ccccn2)c2ccccc2-c2ccccn2)c1",
    ],
    "diketonate": [TWO_PPY + x for x in ("CC(=O)/C=C(/[O-])CC", "CC([O-])=CC(=O)CC", "CC(=O)[CH-]C(=O)CC")],
    "tetrazolate": [TWO_PPY + x for x in ("c1ccnc(c1)C1=NN=N[N-]1", "c1ccnc(c1)C1=N[N-]N=N1")],
    "carbene": [TWO_PPY + x for x in ("C[n+]1ccn([c-]1)-c1[c-]cccc1", "CN1C=CN([C]1)c1[c-]cccc1")],
    "Alq3": ["[Al+3]" + ".[O-]c1cccc2cccnc12" * 3, "[Al](Oc1cccc2cccnc12)(Oc1cccc2cccnc12)Oc1cccc2cccnc12"],
    "zinc porphine": [
        "C1=CC2=[N]3->[Zn]45<-[N]6=C(C=CC6=Cc6ccc([n]64)C=C13)C=c1ccc([n]15)=C2",
        "[Zn+2].c1cc2cc3ccc(cc4ccc(cc5ccc(cc1n2)[n-]5)n4)[n-]3",
    ],
    "BODIPY": [
        BODIPY,
        "CC1=[N+]2C(C=C1)=Cc1cccn1[B-]2(F)F",
        "Cc1ccc2[CH]c3cccn3[B](F)(F)n12",
        "CC1=N2->B(F)(F)n3cccc3C=C2C=C1",
    ],
    "rhodamine": [RHODAMINE, "CCN(CC)c1ccc2cc3ccc(N(C)C)cc3[o+]c2c1", "CCN(CC)c1ccc2[CH+]c3ccc(N(C)C)cc3Oc2c1.[Cl-]"],
    "quinodimethane": ["C=C1C=CC(=C)C=C1", "[CH2]c1ccc([CH2])cc1"],
    "sodium salt": ["[O-]C(=O)c1ccccc1", "[Na]OC(=O)c1ccccc1", "[Na+].[O-]C(=O)c1ccccc1.O"],
}


@pytest.mark.parametrize("notations", NOTATIONS.values(), ids=NOTATIONS)
def test_parse_smiles_maps_all_notations_to_one_molecule(notations):
    first = parse_smiles(notations[0])
    shuffled = Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(first.smiles), 5, randomSeed=1)
    assert {parse_smiles(text).smiles for text in [*notations, *shuffled]} == {first.smiles}


def test_parse_smiles_distinguishes_isomers_and_isotopologues():
    texts = ["C/C=C/C", "C/C=C\\C", "CC=CC", "C[C@H](F)Cl", "C[C@@H](F)Cl", "c1ccccc1", "[2H]c1ccccc1"]
    assert len({parse_smiles(text).id for text in texts}) == len(texts)


def test_molecule_id_matches_released_values():
    assert parse_smiles("C1=CC=CC=C1").id == "ce825189f21df6dc0a1575b7d9cfe961"
    assert parse_smiles(TWO_PPY + "CC(=O)C=C(C)[O-]").id == "f2e36a73dc2069a654db361b82e3c231"


@pytest.mark.parametrize(
    "smiles",
    [
        "CN(C)c1ccc(C2=C3C=CC=[N+]3[B-](F)(F)n3cccc32)cc1",
        "CN(C)c1ccc(C2=[O+][B-](F)(F)OC(c3ccc(N(C)C)cc3)=C2)cc1",
        "C[n+]1ccc(/C=C/c2ccc(N(C)C)cc2)cc1",
    ],
)
def test_parse_smiles_keeps_aromatic_donor_form(smiles):
    assert parse_smiles(smiles).smiles == Chem.CanonSmiles(smiles)


@pytest.mark.parametrize(
    ("smiles", "kind", "message"),
    [
        ("", "input", "empty"),
        ("c1ccccc", "input", "not a SMILES"),
        ("c1ccccc1 C", "input", "not a SMILES"),
        ("c1ccccc1é", "input", "not a SMILES"),
        ("c1ccccc1\nC", "input", "not a SMILES"),
        ("C1C~CC1", "input", "bond of type"),
        ("c1ccnc1", "input", "kekulized"),
        ("c1ccccc1C(C)(C)(C)C", "input", r"valence: atom 7 \(C\)"),
        ("Oc1cccc2cccnc12[Li]", "input", "valence"),
        ("c1ccc2ccccc2c1.c1ccc2ncccc2c1", "input", "mixture"),
        ("*c1cc(C)c(*)s1", "unsupported", "polymer repeat unit"),
        ("c1ccc([C](c2ccccc2)c2ccccc2)cc1", "unsupported", "open-shell"),
        ("[CH2]c1cccc([CH2])c1", "unsupported", "open-shell"),
        (f"[Ir+4].{PPY}.{PPY}.{PPY}", "unsupported", "open-shell.*Ir"),
        (f"[Ir+3].{PPY}.{PPY}", "unsupported", "bind to Ir"),
        ("[Fe+2].c1cc[cH-]c1.c1cc[cH-]c1", "unsupported", "bind to Fe"),
        ("C" * 334, "unsupported", "limit is 1000"),
        ("C" * 1_000_000, "unsupported", "limit is 10000"),
    ],
    ids=lambda value: value[:30],
)
def test_parse_smiles_reports_cause_of_rejection(smiles, kind, message, capfd):
    with pytest.raises(ItemError, match=message) as error:
        parse_smiles(smiles)
    assert error.value.failure.kind == kind
    assert capfd.readouterr() == ("", "")


CHAIN_UNITS = [
    *("C", "N", "O", "S", "C=C", "/C=C/", "C#C", "C(=O)", "[C@H](F)", "B(C)", "[N+](C)(C)", "[B-](F)(F)", "[C+](C)"),
    *("c1ccc(cc1)", "c1ccc(s1)", "c1cc[n+](cc1)", "c1c([O-])cc(cc1)", "C([2H])([H])", "[CH2:3]", "N(C)"),
]


@given(st.lists(st.sampled_from(CHAIN_UNITS), min_size=2, max_size=7), st.integers(1, 1000))
def test_parse_smiles_is_idempotent_and_independent_of_atom_order(units, seed):
    molecule = parse_smiles("C" + "C".join(units[:2]) + "".join(units[2:]).replace("//", "/") + "C")
    (reordered,) = Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(molecule.smiles), 1, randomSeed=seed)
    assert parse_smiles(molecule.smiles) == parse_smiles(reordered) == molecule


def test_parse_smiles_gives_stable_molecule_or_item_error_for_mutated_text():
    rng = random.Random(0)
    sources = [text for notations in NOTATIONS.values() for text in notations if len(text) < 60]
    tokens = [*"CcNnOoB12()=#.*/ ", "[Ir+3]", "[Zn]", "[c-]", "[N+]", "[CH]", "[H]", "->", ""]
    accepted_count = 0
    for text in rng.choices(sources, k=400):
        index = rng.randrange(len(text))
        try:
            molecule = parse_smiles(text[:index] + rng.choice(tokens) + text[index + rng.randrange(2) :])
        except ItemError:
            continue
        accepted_count += 1
        assert parse_smiles(molecule.smiles) == molecule
    assert 40 < accepted_count < 360


def test_parse_smiles_drops_larger_counter_ion_with_note():
    cation = parse_smiles("C[n+]1ccccc1.c1ccc([B-](c2ccccc2)(c2ccccc2)c2ccccc2)cc1")
    assert (cation.smiles, cation.charge) == ("C[n+]1ccccc1", 1)
    assert "counter-ion" in cation.note
    assert pickle.loads(pickle.dumps(cation)).note == cation.note


def test_molecule_graph_orders_deuterium_after_heavy_atoms():
    molecule = parse_smiles("[2H]c1ccccc1[2H]")
    assert [atom.GetAtomicNum() for atom in molecule.graph.GetAtoms()] == [6] * 6 + [1] * 6
    assert molecule.heavy_atom_count == 6
    assert molecule.mol_weight == pytest.approx(80.126, abs=0.01)


@pytest.mark.parametrize(
    ("ligand", "chelate", "charge"),
    [
        ("O=C([O-])c1ccccn1", "[Ir]1~O~C~c~n~1", 0),
        ("[O-]S(=O)(=O)c1ccnc(c1)-c1ccccn1", "[Ir]1~n~c~c~n~1", 0),
        ("c1ccnc(c1)-c1ncccn1", "[Ir]1~n~c~c~n~1", 1),
        ("CN(C)C(=S)[S-]", "[Ir]1~S~C~S~1", 0),
        ("CP(C)CCP(C)C", "[Ir]1~P~C~C~P~1", 1),
    ],
)
def test_from_ligands_binds_expected_donors(ligand, chelate, charge):
    complex_ = from_ligands(["[c-]1ccsc1-n1cccn1", "[c-]1ccsc1-n1cccn1", ligand])
    assert complex_.graph.HasSubstructMatch(Chem.MolFromSmarts(chelate))
    assert complex_.graph.HasSubstructMatch(Chem.MolFromSmarts("[IrD6]"))
    assert complex_.charge == charge


@pytest.mark.parametrize("azole", ["n1nccn1", "n1cccn1"])
def test_parse_smiles_binds_tetradentate_ligand_through_four_different_rings(azole):
    complex_ = parse_smiles(f"[Pt+2].[c-]1c(Oc2[c-]c(-c3ccccn3)ccc2)nccc1-{azole}")
    assert complex_.graph.HasSubstructMatch(Chem.MolFromSmarts("[Pt](~c)(~c)(~[n;r5])~n1ccccc1"))
    assert len(embed(complex_)) == complex_.graph.GetNumAtoms()


@pytest.mark.parametrize("third", ["", "c1ccccc1", "c1cncnc1"])
def test_from_ligands_rejects_non_chelating_ligand(third):
    with pytest.raises(ItemError, match="ligand"):
        from_ligands([PPY, PPY, third])


def compute_bond_lengths(molecule, geometry):
    ends = np.array([(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in molecule.graph.GetBonds()])
    return np.linalg.norm(np.subtract(*geometry.positions_angstrom[ends.T]), axis=1)


@pytest.mark.parametrize(
    "smiles",
    [
        "O=[N+]([O-])c1ccc(/C=C\\c2ccc3n[se]nc3c2)cc1",
        "C[C@H](C#N)c1ccc(S(=O)(=O)F)s1",
        "FS(F)(F)(F)(F)c1ccc(P(C)(C)=O)cc1",
        BODIPY,
        RHODAMINE,
        TWO_PPY + "CC(=O)C=C(C)[O-]",
        TWO_PPY + "CN(C)C(=S)[S-]",
        NOTATIONS["zinc porphine"][0],
    ],
)
def test_from_geometry_recovers_molecule_in_any_atom_order(smiles):
    molecule = parse_smiles(smiles)
    embedded = embed(molecule)
    order = np.random.default_rng(0).permutation(len(embedded))
    perceived, geometry = from_geometry(
        Geometry(embedded.atomic_numbers[order], embedded.positions_angstrom[order], embedded.charge)
    )
    assert perceived == molecule
    assert np.sort(geometry.positions_angstrom, axis=0) == pytest.approx(np.sort(embedded.positions_angstrom, axis=0))
    assert np.sort(compute_bond_lengths(perceived, geometry)) == pytest.approx(
        np.sort(compute_bond_lengths(molecule, embedded))
    )


@pytest.mark.parametrize(
    ("atom_count", "scale", "message"),
    [(11, 1, "open-shell"), (6, 1, "hydrogens"), (12, 0.1, "Å"), (12, np.nan, "number")],
)
def test_from_geometry_rejects_invalid_coordinates(atom_count, scale, message):
    benzene = embed(parse_smiles("c1ccccc1"))
    with pytest.raises(ItemError, match=message):
        from_geometry(Geometry(benzene.atomic_numbers[:atom_count], scale * benzene.positions_angstrom[:atom_count]))


def test_from_conformer_keeps_coordinates_of_salt_without_hydrogens():
    cation = parse_smiles("[2H]c1cc[n+](CC)cc1")
    drawn, conformer = Chem.Mol(cation.graph), Chem.Conformer(cation.graph.GetNumAtoms())
    conformer.SetPositions(positions := embed(cation).positions_angstrom)
    drawn.AddConformer(conformer)
    chloride = Chem.MolFromSmiles("[Cl-]")
    chloride.AddConformer(Chem.Conformer(1))
    perceived, geometry = from_conformer(Chem.CombineMols(chloride, Chem.RemoveHs(drawn)))
    assert perceived == cation and "counter-ion" in perceived.note
    assert np.sort(geometry.positions_angstrom[:8], axis=0) == pytest.approx(np.sort(positions[:8], axis=0))
    assert compute_bond_lengths(perceived, geometry) == pytest.approx(
        compute_bond_lengths(cation, embed(cation)), abs=0.05
    )


def test_parse_smiles_handles_reference_hard_molecules(reference_data):
    with (reference_data / "inputs" / "hard_molecules.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    previous = None
    for row in rows:
        if row["expected"].startswith(("refused", "treated as a doublet")):
            with pytest.raises(ItemError):
                parse_smiles(row["smiles"])
            continue
        molecule = parse_smiles(row["smiles"])
        if not row["expected"].startswith("ok or refused"):
            assert len(embed(molecule)) == molecule.graph.GetNumAtoms()
        assert (molecule == previous) == ("row above" in row["expected"])
        assert ("counter-ion" in molecule.note) == ("counter-ion" in row["expected"])
        previous = molecule
