import csv
import gzip
import io

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem import AllChem

from ocnet.errors import InputError, ItemError
from ocnet.io.columns import split_header_unit
from ocnet.io.table import read_table

CLEAN_CSV = "name,smiles,gap\nbenzene,c1ccccc1,6.8\nfuran,c1ccoc1,6.5\n"
CLEAN_ROWS = [("benzene", "c1ccccc1", "6.8"), ("furan", "c1ccoc1", "6.5")]


@given(
    delimiter=st.sampled_from([",", ";", "\t", "|", ", "]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    title=st.sampled_from(["", "\ufeff", "My dyes\n", "SMILES\n", "Dyes, SMILES\n,,\n", "sep=;\n", '"Dyes\n']),
    header=st.sampled_from(["smiles", "SMILES", " Canonical SMILES ", "Chromophore", "dye_smiles"]),
    has_margin=st.booleans(),
)
def test_read_table_ignores_csv_dialect(tmp_path_factory, delimiter, newline, title, header, has_margin):
    lines = CLEAN_CSV.replace("smiles", header).replace("\n", ",,\n" if has_margin else "\n")
    path = tmp_path_factory.mktemp("dialect") / "dyes.csv"
    path.write_bytes((title + lines.replace(",", delimiter)).replace("\n", newline).encode())
    batch = read_table(path).read_all()
    assert batch.columns.rows() == CLEAN_ROWS
    assert [entry.smiles for entry in batch.entries] == ["c1ccccc1", "c1ccoc1"]


@given(
    remarks=st.lists(st.text('ab,;|\t"\n=é 1', max_size=12).map(str.strip), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t|"),
)
def test_read_table_preserves_every_cell(tmp_path_factory, remarks, delimiter):
    rows = [("c1ccsc1", remark or None, str(index)) for index, remark in enumerate(remarks)]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("smiles", "remark", "index"), *rows])
    path = tmp_path_factory.mktemp("cells") / "dyes.csv"
    path.write_bytes(text.getvalue().encode())
    assert read_table(path).read_all().columns.rows() == rows


def test_read_table_reads_gzip_parquet_and_frames(read_content, tmp_path):
    frame = pl.DataFrame(CLEAN_ROWS, ["name", "smiles", "gap"], orient="row")
    frame.write_parquet(tmp_path / "dyes [1].parquet")
    assert read_content(gzip.compress(CLEAN_CSV.encode()), "dyes.csv.gz").columns.equals(frame)
    for source in (tmp_path / "dyes [1].parquet", frame):
        assert read_table(source).read_all().columns.equals(frame)


@pytest.mark.parametrize("name", ["dyes.smi", "dyes.txt"])
@pytest.mark.parametrize("separator", [" ", "\t"])
def test_read_table_keeps_first_row_of_headerless_list(read_content, name, separator):
    batch = read_content(f"c1ccccc1{separator}benzene ring\n\nCO\nAlq3\n", name)
    assert batch.columns.rows() == [("c1ccccc1", "benzene ring"), ("CO", None), ("Alq3", None)]


def test_read_table_keeps_columns_of_smi_file_with_header(read_content):
    assert read_content("SMILES\tName\tgap\nCO\tmethanol\t8\n", "a.smi").columns.rows() == [("CO", "methanol", "8")]


def test_read_table_distinguishes_smiles_from_missing_file():
    for smiles in ("C/C=C/c1ccccc1", "[Cl-].c1cc[nH+]cc1", "C" * 5000):
        assert read_table(smiles).read_all().entries[0].smiles == smiles
    for name in ("dyes.csv", "DYES.MOL2"):
        with pytest.raises(InputError, match=f"no file .*{name}"):
            read_table(name)


def test_read_table_isolates_malformed_rows(read_content):
    batch = read_content('name,smiles\n"open,CO\n2,2-bipyridine,c1ccccn1\nshort\n"two\nlines",CCO\nblank,n/a\n')
    assert [entry.smiles for entry in batch.entries] == ["CO", "", "", "CCO", ""]
    assert batch.columns.row(1) == ("2", "2-bipyridine,c1ccccn1")
    with pytest.raises(ItemError, match="3 cells under a header of 2"):
        batch.entries[1].load()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "name,structure_id\na,1\n", r"no SMILES column \(found: name, structure_id\)"),
        ("a.csv", "donor_smiles,acceptor_smiles\nC,N\n", "several SMILES columns"),
        ("a.csv", "smiles\n", "no rows"),
        ("a.csv", "", "no rows"),
        ("a.csv", CLEAN_CSV.encode("utf-16"), "UTF-8"),
        ("a.csv", "smiles\n" + "C" * 40_000, "row 1: a cell is over the limit"),
        ("a.csv", "smiles," + ",".join(f"c{i}" for i in range(5000)) + "\nC" * 5000, "cells are empty"),
        ("a.sdf.gz", gzip.compress(b"x\n" * 500_000), "record 1: its size is over the limit"),
        ("a.xyz.gz", gzip.compress(b"1\n\n" + b"H 0 0 0\n" * 500_000), "record 1: its size is over the limit"),
        ("a.csv.gz", gzip.compress(CLEAN_CSV.encode())[:-12], "cannot be read"),
        ("a.parquet", CLEAN_CSV, "not a readable Parquet file"),
        ("a.docx", CLEAN_CSV, "suffix of a.docx"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_read_table_rejects_bad_file(read_content, name, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content, name)


def test_read_table_rejects_bad_source(tmp_path):
    pl.DataFrame({"smiles": ["C"], "remark": ["x" * 40_000]}).write_parquet(tmp_path / "a.parquet")
    for source, message in [
        (tmp_path / "a.parquet", "cell over the limit"),
        (tmp_path, "is a directory"),
        ({"smiles": ["C"]}, "`source` must be"),
        (pl.DataFrame({"smiles": [[1]]}), "must hold text"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(source)


def test_read_table_reads_named_components(tmp_path):
    (tmp_path / "a.csv").write_text(
        "Donor SMILES,acceptor_smiles,donor_is_polymer\nCc1ccc(C)s1,Y6,yes\nc1ccsc1,n/a,no\n"
    )
    table = read_table(tmp_path / "a.csv", ["donor_smiles", "acceptor_smiles"])
    batch = table.read_all()
    assert table.component_columns == ("Donor SMILES", "acceptor_smiles")
    assert [entry.load_repeat_unit() is not None for entry in batch.entries] == [True, False]
    assert [entry.smiles for entry in batch.get_entries("acceptor_smiles")] == ["Y6", ""]
    with pytest.raises(InputError, match="no column 'host'"):
        read_table(tmp_path / "a.csv", ["donor_smiles", "host"])


def test_read_table_accepts_rdkit_molecules():
    embedded = Chem.AddHs(Chem.MolFromSmiles("c1cc[nH]c1"))
    AllChem.EmbedMolecule(embedded, randomSeed=1)
    batch = read_table([Chem.MolFromSmiles("OC"), embedded, "N", None]).read_all()
    assert batch.columns["smiles"].to_list() == ["CO", "c1cc[nH]c1", "N", None]
    assert [len(entry.load()[1] or ()) for entry in batch.entries[:3]] == [0, 10, 0]
    assert read_table(embedded).row_count == 1


def test_require_column_matches_published_names():
    headers = ["Chromophore", "Solvent SMILES", "Absorption max (nm)", "Gap (eV)"]
    table = read_table(pl.DataFrame({header: ["C"] for header in headers}))
    assert [table.require_column(name) for name in ("solvent", "absorption_nm", "gap_ev")] == headers[1:]


@pytest.mark.parametrize("header", ["Solvent name", "solv.", "Solvent/Host", "SMILES (solvent)", "Medium"])
def test_find_column_recognizes_solvent_header(header):
    table = read_table(pl.DataFrame({"smiles": ["C"], "Solvent polarity": [1], header: ["water"]}))
    assert table.find_column("solvent") == header


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("PLQY (%)", ("plqy", "%")),
        ("plqy_percent", ("plqy", "%")),
        ("% Yield", ("yield", "%")),
        ("Emission [eV]", ("emission", "ev")),
        ("λem / nm", ("λem", "nm")),
        ("Stokes shift (cm⁻¹)", ("stokes_shift", "cm-1")),
        ("Emission (nm) in film", ("emission_in_film", "nm")),
        ("homo_mev", ("homo", "mev")),
        ("lifetime in µs", ("lifetime", "us")),
        ("atoms", ("atoms", None)),
        ("PLQY at 10% doping", ("plqy_at_10_doping", None)),
    ],
)
def test_split_header_unit_finds_unit(header, expected):
    assert split_header_unit(header) == expected


@pytest.mark.parametrize(
    ("smiles", "column", "cell", "message"),
    [
        ("c1ccsc1", "is_polymer", "TRUE", "polymer"),
        ("c1ccsc1", "is_polymer", "maybe", "true or false"),
        ("c1ccsc1", "is_polymer", "false", None),
        ("c1ccsc1", "Multiplicity", "3", "multiplicity 3"),
        ("c1ccsc1", "charge", "2", "declares charge 2, but the structure has 0"),
        ("c1ccsc1", "charge", "NaN", None),
        ("c1ccsc1", "Formula", "C4H4O", "C4H4O, but the structure is C4H4S"),
        ("c1ccsc1", "Formula", "C₄H₄S", None),
        ("c1ccsc1", "Formula", "see text", None),
        ("C[n+]1ccccc1.[I-]", "charge", "+1", None),
        ("C[n+]1ccccc1.[I-]", "charge", "0", None),
        ("C[n+]1ccccc1.[I-]", "formula", "C6H8IN", None),
    ],
)
def test_entry_is_checked_against_declarations(read_content, smiles, column, cell, message):
    frame = pl.DataFrame({"smiles": [smiles], column: [cell]})
    for batch in (read_content(frame.write_csv()), read_table(frame).read_all()):
        if message:
            with pytest.raises(ItemError, match=message):
                batch.entries[0].load()
        else:
            assert batch.entries[0].load()[0].smiles == smiles.partition(".")[0]


def test_smi_reader_keeps_repeat_unit_marks(read_content):
    batch = read_content("Cc1ccc(C)o1 |Sg:n:1,2,3,4,6:n:ht| polyfuran\n", "a.smi")
    assert batch.columns["name"][0] == "polyfuran"
    with pytest.raises(ItemError, match="polymer"):
        batch.entries[0].load()
