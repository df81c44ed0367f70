import os
import re
import shutil
import subprocess
import zipfile

import numpy as np
import openpyxl
import polars as pl
import pytest
from rdkit import Chem
from scipy.spatial.distance import pdist, squareform

from ocnet.errors import InputError
from ocnet.io.display.layout import build_depiction
from ocnet.io.display.terminal import format_summary
from ocnet.io.output import write_table
from ocnet.io.table import read_table

NAMES = ["=1+1", "</script><img src=x onerror=alert(1)>", "a\n\n$$$$\nM  END"]
RESULTS = pl.DataFrame(
    {
        "name": NAMES,
        "emission_nm": [462.3, 611.0, None],
        "emission_nm_lo": [441.8, 580.0, None],
        "emission_nm_hi": [482.1, 655.0, None],
        "fwhm_nm": [50.0, 70.0, None],
        "cie_x": [0.14, 0.63, None],
        "cie_y": [0.1, 0.36, None],
        "homo_ev": [-5.51, -5.2, None],
        "lumo_ev": [-2.25, -3.0, None],
        "in_domain": [False, True, None],
        "domain_reason": ["no similar training molecule", None, None],
        "standard_smiles": ["c1ccsc1", "c1ccc2ccccc2c1", None],
        "status": ["ok", "ok", "not a SMILES"],
    }
)


def test_format_summary_gives_card_with_warning_first():
    lines = list(format_summary([RESULTS[:1]], 80))
    assert lines[:2] == ["=1+1", "! Out of domain: no similar training molecule"]
    assert re.fullmatch(r"  emission +462 \(442–482\) nm", lines[lines.index("Spectra") + 1])


@pytest.mark.parametrize("width", [30, 60, 200])
@pytest.mark.parametrize("row_count", [1, 3])
def test_format_summary_fits_width(width, row_count):
    lines = list(format_summary([RESULTS[:row_count]], width))
    assert max(map(len, lines)) <= width
    assert any("462" in line for line in lines)
    if row_count > 1:
        assert [line[0] for line in lines[2:5]] == ["!", " ", "×"]


@pytest.mark.parametrize("name", ["Ir(ppy)3", "FIrpic", "Alq3", "Ir(piq)2(acac)"])
def test_build_depiction_separates_ligands(name):
    structure = build_depiction(name)
    positions = structure.GetConformer().GetPositions()
    bond_lengths = squareform(pdist(positions))[Chem.GetAdjacencyMatrix(structure) > 0]
    assert pdist(positions).min() > 0.8 * np.median(bond_lengths)


def test_write_table_xlsx_has_drawings_and_no_formulas(tmp_path):
    write_table([RESULTS[:1], RESULTS[1:]], tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["B"][1:]] == [(name, "s") for name in NAMES]
    assert sheet["C2"].value == 462.3
    with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
        assert sum(name.endswith(".png") for name in archive.namelist()) == 2


def test_write_table_sdf_keeps_one_record_for_each_row(tmp_path):
    write_table([RESULTS], tmp_path / "out.sdf")
    records = list(Chem.SDMolSupplier(str(tmp_path / "out.sdf")))
    assert [Chem.MolToSmiles(record) for record in records] == ["c1ccsc1", "c1ccc2ccccc2c1", ""]
    columns = read_table(tmp_path / "out.sdf").read_all().columns
    assert columns.select("name", "emission_nm").rows() == [
        (NAMES[0], "462.3"),
        (NAMES[1], "611.0"),
        ("a  $$$$ M  END", None),
    ]


def test_write_table_html_rejects_too_many_rows_before_computing(tmp_path):
    with pytest.raises(InputError, match="20,000 rows"):
        write_table((1 / 0 for _ in range(1)), tmp_path / "out.html", row_count=20_001)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_write_table_html_renders_user_text_as_text(tmp_path):
    write_table([RESULTS], tmp_path / "out.html")
    options = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    options += " --disable-component-update --disable-sync --virtual-time-budget=20000 --dump-dom"
    command = [
        "chromium",
        *options.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path}/user",
    ]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    page = subprocess.run(
        [*command, (tmp_path / "out.html").as_uri()], capture_output=True, text=True, timeout=300
    ).stdout
    assert page.count("<article") == 3
    assert "&lt;img src=x onerror=alert(1)&gt;</h2>" in page
    assert "<td>462 (442–482) nm</td>" in page
    assert (page.count('alt="structure"'), page.count("<rect")) == (2, 2)
