import csv
import re
from pathlib import Path

import pytest
from rdkit import Chem
from rdkit.Chem.rdMolDescriptors import CalcMolFormula

import ocnet.chem
from ocnet.chem.conformer import embed
from ocnet.chem.materials import find_material, list_materials
from ocnet.chem.molecule import from_drawing, from_geometry, parse_smiles
from ocnet.chem.names import normalize_name
from ocnet.errors import ItemError


def read_rows(file_name):
    with (Path(ocnet.chem.__file__).parent / "data" / file_name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("file_name", ["materials.csv", "solvents.csv"])
def test_name_table_has_correct_formulas_and_unambiguous_names(file_name):
    rows = [row for row in read_rows(file_name) if row["smiles"] not in ("gas", "film")]
    assert len({row["smiles"] for row in rows}) == len(rows) >= 150
    names_by_key = {}
    for row in rows:
        structure = Chem.MolFromSmiles(row["smiles"])
        assert re.sub(r"\*2", "", CalcMolFormula(structure, separateIsotopes=True)) == row["formula"], row["name"]
        assert Chem.MolToSmiles(structure) == row["smiles"], row["name"]
        for name in filter(None, [row["name"], *row["aliases"].split(";")]):
            assert names_by_key.setdefault(normalize_name(name), row["name"]) == row["name"]


def test_parse_smiles_resolves_or_rejects_every_material():
    for name, smiles in list_materials():
        if "*" in smiles or name == "CuPc":
            with pytest.raises(ItemError, match=f"{re.escape(name)}: (a polymer|open-shell)"):
                parse_smiles(name)
        else:
            assert parse_smiles(name).smiles == smiles, name


@pytest.mark.parametrize(
    ("spellings", "smiles"),
    [
        (["CBP", "cbp", " 4,4′-CBP "], "c1cc(-n2c3ccccc3c3ccccc32)ccc1-c1ccc(-n2c3ccccc3c3ccccc32)cc1"),
        (["NPB", "α‑NPD", "alpha-NPD"], "c1cc(N(c2ccccc2)c2cccc3ccccc23)ccc1-c1ccc(N(c2ccccc2)c2cccc3ccccc23)cc1"),
        (["Ir(ppy)3", "Ir(ppy)₃", "[Ir(ppy)3]", "IRPPY3"], "[Ir+3]" + ".[c-]1ccccc1-c1ccccn1" * 3),
        (["BCP", "Bathocuproine"], "Cc1cc(-c2ccccc2)c2ccc3c(-c4ccccc4)cc(C)nc3c2n1"),
    ],
)
def test_parse_smiles_prefers_material_name_in_any_spelling(spellings, smiles):
    assert {parse_smiles(text) for text in spellings} == {parse_smiles(smiles)}
    assert "read as the material" in parse_smiles(spellings[0]).note


@pytest.mark.parametrize("text", ["CPB", "NBP", "BNB", "CN-BP", "ClCBP", "INIC", "FOIC", "SF", "B", "PCP"])
def test_parse_smiles_rejects_unknown_acronym(text):
    with pytest.raises(ItemError, match="not a known material"):
        parse_smiles(text)


@pytest.mark.parametrize("text", ["C", "O", "CO", "CCO", "NCCO", "CSC", "CCBr", "BrCCBr", "ICI", "FCCCl", "[CH3]BP"])
def test_parse_smiles_accepts_plain_chain(text):
    assert parse_smiles(text).smiles == Chem.CanonSmiles(text)


@pytest.mark.parametrize("text", ["PM6", "*c1ccc(*)s1", "Cc1ccc(C)o1 |Sg:n:1,2,3,4,6:n:ht|", "CC1CCC1 |LN:2:1.3|"])
def test_parse_smiles_rejects_polymer(text):
    with pytest.raises(ItemError, match="polymer repeat unit"):
        parse_smiles(text)


def test_from_drawing_rejects_repeat_brackets_and_abbreviations():
    molblock = Chem.MolToMolBlock(Chem.MolFromSmiles("Cc1ccc(C)o1 |Sg:n:1,2,3,4,6:n:ht|"))
    with pytest.raises(ItemError, match="polymer repeat unit"):
        from_drawing(Chem.MolFromMolBlock(molblock))
    toluene = Chem.MolToMolBlock(Chem.MolFromSmiles("Cc1ccccc1"))
    with pytest.raises(ItemError, match="abbreviation 'OMe'"):
        from_drawing(Chem.MolFromMolBlock(toluene.replace("M  END", "A    1\nOMe\nM  END")))
    assert from_drawing(Chem.MolFromMolBlock(toluene.replace("M  END", "A    1\nCH3\nM  END"))).smiles == "Cc1ccccc1"


@pytest.mark.parametrize(
    "notations",
    [
        ["Liq", "[Li+].[O-]c1cccc2cccnc12", "[Li]Oc1cccc2cccnc12", "[Li]1Oc2cccc3ccc[n]->1c23"],
        ["Liq", "[Li+].C1=CC2=C(C(=C1)[O-])N=CC=C2", "[Li-]1Oc2cccc3ccc[n+]1c23", "[Li+].[O-]c1cccc2cccnc12.O"],
        ["[Na+].[O-]c1cccc2cccnc12", "[Na]Oc1cccc2cccnc12", ".".join(["[Na+].[O-]c1cccc2cccnc12"] * 2)],
        ["[Li+].[O-]c1ccccc1-c1ccccn1", "[Li]OC1=CC=CC=C1C1=CC=CC=N1"],
        ["[Li+].CC(=O)C=C(C)[O-]", "[Li]OC(C)=CC(C)=O"],
    ],
)
def test_parse_smiles_keeps_metal_of_alkali_chelate(notations):
    (molecule,) = {parse_smiles(text) for text in notations}
    assert molecule.charge == 0
    assert molecule.graph.HasSubstructMatch(Chem.MolFromSmarts("[Li,Na;D2]"))
    assert parse_smiles(molecule.smiles) == molecule == from_geometry(embed(molecule))[0]


@pytest.mark.parametrize("anion", ["[O-]C(=O)c1ccccn1", "[O-]c1ccccc1", "[O-]S(=O)(=O)c1cccc2cccnc12"])
def test_parse_smiles_drops_lithium_counter_ion(anion):
    assert parse_smiles(f"[Li+].{anion}").smiles == Chem.CanonSmiles(anion)


@pytest.mark.parametrize("text", ["[Sn+2]" + ".[O-]c1cccc2cccnc12" * 2, "[H+].[O-]c1ccccc1"])
def test_parse_smiles_rejects_covalent_cation_as_counter_ion(text):
    with pytest.raises(ItemError, match="write the bonds"):
        parse_smiles(text)


@pytest.mark.slow
def test_embed_builds_every_material():
    for name, smiles in list_materials():
        if "*" not in smiles and name != "CuPc":
            molecule = parse_smiles(name)
            geometry = embed(molecule)
            assert CalcMolFormula(from_geometry(geometry)[0].graph) == CalcMolFormula(molecule.graph), name


def test_materials_agree_with_reference_structures(reference_data):
    compared_count = 0
    for file_name in ("film_ionization.csv", "transport/measured.csv"):
        with (reference_data / file_name).open(encoding="utf-8") as file:
            for row in csv.DictReader(file):
                if row["smiles"] and (material := find_material(row["material"])):
                    assert parse_smiles(row["smiles"]).smiles == material.smiles, material.name
                    compared_count += 1
    assert compared_count > 15
