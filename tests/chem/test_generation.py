import hashlib
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem import Descriptors

from ocnet.chem.conformer import embed
from ocnet.chem.generation.candidates import GeneratedMolecule, generate_candidates
from ocnet.chem.generation.distinct import iter_distinct_molecules
from ocnet.chem.generation.settings import GenerationSettings
from ocnet.chem.molecule import Molecule, parse_smiles
from ocnet.errors import InputError
from ocnet.workflows.generate import generate

DEFAULT = GenerationSettings()
ONLY_FUSED = replace(DEFAULT, assembled_share=0, iridium_share=0)
HEADER = "role,weight,smiles\n"


@pytest.fixture(scope="module")
def sample():
    return [(molecule, Chem.MolFromSmiles(molecule.smiles)) for molecule in generate_candidates(DEFAULT, 0, 800)]


def compute_match_fraction(sample, smarts, family=None):
    pattern = Chem.MolFromSmarts(smarts)
    return np.mean([mol.HasSubstructMatch(pattern) for row, mol in sample if family in (None, row.family)])


def test_generate_candidates_matches_released_sequence(sample):
    rows = [tuple(row) for row, _ in sample[:600]]
    assert hashlib.sha256(repr(rows).encode()).hexdigest()[:16] == "5b80d1b662c4aa76"
    assert DEFAULT.fingerprint == "7e6e3d66ac19303fb8efb9612c5423be"


def test_generate_candidates_covers_elements_and_families(sample):
    elements = {atom.GetSymbol() for _, mol in sample for atom in mol.GetAtoms()}
    assert elements == {"B", "C", "N", "O", "F", "Si", "P", "S", "Cl", "Br", "I", "Ir", "Ge", "Se"}
    assert 0.5 < np.mean([row.heavy_atoms > 50 for row, _ in sample]) < 0.7
    assert np.mean([row.family == "fused" for row, _ in sample]) == pytest.approx(0.4, abs=0.05)
    assert compute_match_fraction(sample, "[IrD6]", "iridium") == 1
    assert compute_match_fraction(sample, "[#6R3]", "fused") > 0.2
    assert compute_match_fraction(sample, "[#7R3]", "fused") > 0.02
    assert compute_match_fraction(sample, "[#5R2](c)(c)c1c([#7])cccc1", "fused") > 0.02


@pytest.mark.parametrize("smarts", ["[#8]~[#8]", "[#7]~[#7]~[#7]", "[r3,r4]", "[#6X2;R]", "[#7,#8,#16]-[Cl,Br,I]"])
def test_generate_candidates_excludes_unstable_groups(sample, smarts):
    assert compute_match_fraction(sample, smarts) == 0


def test_generate_candidates_returns_neutral_standard_molecules(sample):
    for row, mol in sample:
        assert parse_smiles(row.smiles) == Molecule(row.smiles)
        assert (Chem.GetFormalCharge(mol), mol.GetNumHeavyAtoms()) == (0, row.heavy_atoms)
        assert row.mol_weight == pytest.approx(Descriptors.MolWt(mol), abs=1e-3)


def test_generate_candidates_returns_embeddable_molecules(sample):
    for row, mol in sample[:100]:
        assert len(embed(Molecule(row.smiles))) == Chem.AddHs(mol).GetNumAtoms()


@given(seed=st.integers(0, 2**40), lower=st.integers(10, 120), width=st.integers(0, 60))
def test_generate_candidates_respects_size_range(seed, lower, width):
    upper = max(lower + width, 36)
    settings = replace(DEFAULT, seed=seed, min_heavy_atoms=lower, max_heavy_atoms=upper, iridium_share=0.1)
    assert all(lower <= row.heavy_atoms <= upper for row in generate_candidates(settings, 0, 5))


def test_generate_candidates_is_independent_of_range_start(sample):
    assert generate_candidates(DEFAULT, 300, 310) == [row for row, _ in sample[300:310]]
    assert generate_candidates(replace(DEFAULT, seed=1), 300, 310) != [row for row, _ in sample[300:310]]


@given(st.lists(st.lists(st.integers(0, 40), max_size=12), max_size=12), st.integers(1, 50))
def test_iter_distinct_molecules_keeps_first_occurrences_in_order(blocks, count):
    rows = [[GeneratedMolecule(str(number), "fused", 0, 0.0) for number in block] for block in blocks]
    result = [row for block in iter_distinct_molecules(rows, count) for row in block]
    assert result == list(dict.fromkeys(row for block in rows for row in block))[:count]


def test_generate_returns_same_prefix_for_any_count_and_workers():
    small = GenerationSettings(min_heavy_atoms=10, max_heavy_atoms=24, iridium_share=0)
    shorter, longer = generate(1500, small, workers=1), generate(4000, small, workers=2)
    assert longer["smiles"].n_unique() == longer.height == 4000
    assert longer.head(1500).equals(shorter)


def test_generate_candidates_uses_custom_ring_list(tmp_path):
    rings = tmp_path / "rings.csv"
    rings.write_text(HEADER + "core,1,c1ccccc1\ncloses 6,1,*C=CC=C*\ncloses 5,1,*[Te]*\n")
    settings = replace(ONLY_FUSED, min_heavy_atoms=15, max_heavy_atoms=15, rings=rings)
    assert Chem.CanonSmiles("c1cc2ccc3cccc4[te]c(c1)c2c34") in {
        row.smiles for row in generate_candidates(settings, 0, 200)
    }
    fingerprint = settings.fingerprint
    assert replace(settings, rings=rings.rename(tmp_path / "moved.csv")).fingerprint == fingerprint
    rings.write_text(HEADER + "core,1,c1ccsc1\n")
    assert settings.fingerprint != fingerprint


def test_generate_candidates_standardizes_ambiguous_resonance_forms(tmp_path):
    ligands, fragments = tmp_path / "ligands.csv", tmp_path / "fragments.csv"
    ligands.write_text(HEADER + "main,1,[c-]1cc(*)ccc1-c1ccccn1\nancillary,1,CC(=O)C=C([O-])c1ccc(*)cc1\n")
    rows = [
        "donor,1,*c1ccc(*)s1",
        "acceptor,1,*c1ccc2n1[B-](F)(F)[N+]1=C(*)C=CC1=C2",
        "substituent,1,*C",
        "chain,1,*CC",
    ]
    fragments.write_text(HEADER + "\n".join(rows))
    settings = replace(
        DEFAULT, max_heavy_atoms=50, fused_share=0, iridium_share=1, ligands=ligands, fragments=fragments
    )
    assert all(parse_smiles(row.smiles).smiles == row.smiles for row in generate_candidates(settings, 0, 60))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rings", "smiles\nc1ccccc1\n", "no column role"),
        ("rings", HEADER + "core,1,c1ccccc\n", "line 2: 'c1ccccc' is not"),
        ("rings", HEADER + "core,1,CCCC\n", "ring system"),
        ("rings", HEADER + "closes 5,1,*C=CC=C*\n", "1 to 3 atoms"),
        ("rings", HEADER + "seed,1,c1ccccc1\n", "role 'seed'"),
        ("fragments", HEADER + "donor,0,*c1ccccc1\n", "weight"),
        ("fragments", HEADER + "donor,1,c1ccccc1\n", "needs a link"),
        ("ligands", HEADER + "main,1,c1ccncc1\n", "donor atom"),
        ("ligands", HEADER, "no iridium molecules"),
    ],
)
def test_generate_rejects_invalid_list(tmp_path, name, text, message):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        generate(5, replace(DEFAULT, **{name: tmp_path / "list.csv"}))


def test_generate_raises_when_settings_are_exhausted():
    with pytest.raises(InputError, match=r"only about \d+ different"):
        generate(5000, replace(ONLY_FUSED, min_heavy_atoms=6, max_heavy_atoms=9))


@pytest.mark.parametrize("changes", [{"min_heavy_atoms": 200}, {"max_heavy_atoms": 999}, {"fused_share": float("nan")}])
def test_generation_settings_reject_invalid_values(changes):
    with pytest.raises(InputError):
        replace(DEFAULT, **changes)


def test_generate_command_writes_table(ocnet_command, tmp_path):
    assert ocnet_command("generate", "--count", 30, "--seed", 4, "--out", "new.csv")[0] == 0
    table = pl.read_csv(tmp_path / "new.csv")
    assert table.columns == ["smiles", "family", "heavy_atoms", "mol_weight"]
    assert table["smiles"].equals(generate(30, GenerationSettings(seed=4))["smiles"])
    exit_code, _, error = ocnet_command("generate", "--count", 30, "--max-heavy-atoms", 24)
    assert exit_code == 2 and "iridium_share" in error
