"""The chemical SQL functions, the view `molecule_summary`, and SHOW, DESCRIBE and PIVOT."""

from datetime import UTC, datetime

import numpy as np
import pytest
from rdkit import Chem

from ocnet.chem.generation.candidates import generate_candidates
from ocnet.chem.generation.settings import GenerationSettings
from ocnet.errors import InputError
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.dialect import chemistry
from ocplatform.lake.dialect.matching import MATCH, UNKNOWN, match_smiles
from ocplatform.lake.dialect.patterns import compile_patterns
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.store import Lake
from ocplatform.lake.tables.bookkeeping import LEDGER
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MOLECULES, ORIGINS
from ocplatform.lake.tables.predictions import PREDICTIONS

SMILES = {"thiophene": "c1ccsc1", "toluene": "Cc1ccccc1", "pyrrole": "c1cc[nH]c1", "diene": "C1=CCC=CC1"}
UNUSUAL_SMILES = [
    *("C[n+]1ccccc1.[I-]", "O=[N+]([O-])c1ccccc1Br", "[2H]c1ccsc1", "C/N=c1\\ccccn1C", "C[C@H](Cl)/C=C/C#N"),
    *("c1cc[se]c1", "CS(=O)(=O)O", "C[SiH2]P(C)(C)=O", "[CH3]", "Cn1cccc1", "OB(O)c1ccccc1Sc1ccccc1", "CN(C)(C)->B"),
    "c12c3c4c5c1c1c6c7c2c2c8c3c3c9c4c4c%10c5c5c1c1c6c6c%11c7c2c2c7c8c3c3c8c9c4c4c9c%10c5c5c1c1c6c6c%11c2c2c7c3c3c8c4c4c9c5c1c1c6c2c3c41",
]
EXACT_PATTERNS = [
    "c1ccsc1",
    "c-c",
    "c:c-,=[#7,#8]",
    "C#N",
    "[nH]",
    "[CH3]",
    "[BH3]",
    "[!#6;a]",
    "[#7+]",
    "[F,Cl,Br].s",
    "*1**1",
    "[Ir]c",
]
APPROXIMATE_PATTERNS = ["c-!@c", "[D3;#7]", "[$(C=O)]N", "[!R]=*", "n->[Ir]", "[Ir]->n", "n~[Ir]", "[r5;!$(*S)]"]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    lake = Lake.create(tmp_path_factory.mktemp("lake"))
    key = {"molecule_id": "thiophene"}
    gaps_ev = {"gfn2-xtb//ff": 4.0, "gfn2-xtb": 4.5, "v1:b3lyp": 9.0}
    predictions = [("old", "gap_ev", 1.0), ("new", "gap_ev", 2.0), ("v1:new", "gap_ev", 9.0), ("old", 'a "µ" b', 3.0)]
    LakeWriter(lake).add(
        {
            MOLECULES: [{"molecule_id": name, "smiles": smiles} for name, smiles in SMILES.items()],
            ORIGINS: [key | {"set_id": "s", "position": index, "name": name} for index, name in enumerate("baa")],
            LABELS: [
                key | {"structure_id": method, "method": method, "gap_ev": gap} for method, gap in gaps_ev.items()
            ],
            PREDICTIONS: [
                key
                | {"method": method, "property": name, "value": value, "lo": value - 1, "in_domain": method == "new"}
                for method, name, value in predictions
            ],
            LEDGER: [
                {
                    "unit_id": method,
                    "attempt": 1,
                    "stage": "screen",
                    "method": method,
                    "finished_at": datetime(year, 1, 1, tzinfo=UTC),
                }
                for method, year in (("old", 2001), ("v2:new", 2002))
            ],
        }
    )
    return lake


@pytest.fixture(scope="module")
def structures():
    settings = GenerationSettings(iridium_share=0.3)
    smiles = [*(molecule.smiles for molecule in generate_candidates(settings, 0, 150)), *UNUSUAL_SMILES]
    return [Chem.MolFromSmiles(text) for text in smiles]


@pytest.mark.parametrize("smarts", EXACT_PATTERNS + APPROXIMATE_PATTERNS)
def test_match_smiles_agrees_with_rdkit(structures, smarts):
    [pattern] = compile_patterns(smarts)
    smiles = [Chem.MolToSmiles(structure) for structure in structures]
    text, offsets = np.frombuffer("".join(smiles).encode(), np.uint8), np.cumsum([0, *map(len, smiles)])
    results = match_smiles(text, offsets, pattern.parents, pattern.bonded, pattern.atom_tables, pattern.bond_tables)
    expected = np.array([structure.HasSubstructMatch(pattern.query) for structure in structures])
    is_decided = results != UNKNOWN
    assert (results == MATCH)[is_decided].tolist() == expected[is_decided].tolist()
    assert smarts in APPROXIMATE_PATTERNS or is_decided.mean() > 0.95


@pytest.mark.parametrize("min_compiled_row_count", [0, 1000])
@pytest.mark.parametrize(
    ("smarts", "expected"),
    [
        ("c1ccsc1", ["thiophene"]),
        ("C1=CC=CS1", ["thiophene"]),
        ("[#6]1=[#6]-[#6]=[#6]-[#6]=[#6]-1", ["toluene"]),
        ("[C,F]C1=CC=CC=C1", ["toluene"]),
        ("Cc1ccccc1", ["toluene"]),
        ("C1=C[NH]C=C1", ["pyrrole"]),
        ("C=C", ["diene"]),
        ("C1=CCC=CC1", ["diene"]),
    ],
)
def test_has_substructure_finds_aromatic_rings_in_any_form(lake, monkeypatch, min_compiled_row_count, smarts, expected):
    monkeypatch.setattr(chemistry, "_MIN_COMPILED_ROW_COUNT", min_compiled_row_count)
    assert lake.query(f"FROM molecules WHERE has_substructure(smiles, '{smarts}')")["molecule_id"].to_list() == expected


def test_has_substructure_perceives_aromaticity_of_other_smiles(lake, monkeypatch):
    monkeypatch.setattr(chemistry, "_MIN_COMPILED_ROW_COUNT", 0)
    result = lake.query("SELECT has_substructure(unnest(['C1=CSC=C1', 'c1ccsc1(', 'é', NULL]), 's')")
    assert result.to_series().to_list() == [True, False, False, None]


def test_similarity_and_standard_smiles_accept_any_spelling(lake):
    ranking = lake.query("SELECT molecule_id, similarity(smiles, 'CC1=CC=CC=C1') FROM molecules ORDER BY 2 DESC").rows()
    assert ranking[0] == ("toluene", 1.0) and 0 < ranking[1][1] < 0.5
    assert (
        lake.query("SELECT molecule_id FROM molecules WHERE smiles = standard_smiles('S1C=CC=C1')").item()
        == "thiophene"
    )
    assert (
        lake.query("SELECT standard_smiles('C1CC'), similarity('C1CC', 'C'), standard_smiles(NULL)").row(0)
        == (None,) * 3
    )
    assert lake.query("SELECT similarity(standard_smiles('CBP'), 'CBP')").item() == 1
    with pytest.raises(InputError, match="the reference 'C1CC' cannot be read"):
        lake.query("SELECT similarity(smiles, 'C1CC') FROM molecules")


def test_molecule_summary_has_best_label_and_newest_prediction(lake):
    summary = lake.query("FROM molecule_summary")
    assert sorted(summary["molecule_id"]) == sorted(SMILES)
    columns = [
        "names",
        "label_method",
        "label_gap_ev",
        "gap_ev",
        "gap_ev_lo",
        'a "µ" b',
        "in_domain",
        "prediction_methods",
    ]
    assert summary.filter(molecule_id="thiophene")[columns].row(0) == (
        "a; b",
        "gfn2-xtb",
        4.5,
        2,
        1,
        3,
        False,
        "new; old",
    )
    with SqlSession(lake) as session:
        assert session.find_tables("FROM molecule_summary") == {"molecules", "origins", "labels", "predictions"}


def test_show_and_describe_list_tables_and_columns(lake):
    assert {"molecules", "labels", "molecule_summary"} <= set(lake.query("SHOW TABLES")["name"])
    for statement in ("DESCRIBE labels", "SHOW labels"):
        assert lake.query(statement)["column_name"].to_list() == LABELS.schema.names


def test_pivot_finds_its_columns_except_in_jobs(lake):
    sql = (
        "/* µ */ PIVOT (SELECT method, property, value FROM predictions WHERE method <> 'é') ON method USING max(value)"
    )
    assert lake.query(sql).filter(property="gap_ev").row(0, named=True) == {
        "property": "gap_ev",
        "new": 2,
        "old": 1,
        "v1:new": 9,
    }
    with SqlSession(lake) as session:
        with pytest.raises(InputError, match="must list its columns"):
            session.query(sql)
        assert session.query(sql.replace("ON method", "ON method IN ('new')")).columns == ["property", "new"]
    for statement, message in (
        (f"COPY ({sql}) TO 'x.csv'", "Only one"),
        (f"FROM ({sql}), enable_logging()", "not allowed"),
    ):
        with pytest.raises(InputError, match=message):
            lake.query(statement)
