import zipfile

import openpyxl
import pytest
import xlwt

from ocnet.errors import InputError
from ocnet.io.table import read_table

NUMBERS = [3.7e-9, 0.1 + 0.125, 1234567.891, 6.02e-21]


def write_xlsx(path, cells, replace_xml=lambda xml: xml):
    workbook = openpyxl.Workbook()
    for address, value in cells.items():
        workbook.active[address] = value
    workbook.active["C2"].number_format = "0.0%"
    workbook.create_sheet("notes")["A1"] = "measured in toluene"
    workbook.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["xl/worksheets/sheet1.xml"] = replace_xml(members["xl/worksheets/sheet1.xml"])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_xlsx_reader_keeps_precision_percentages_formulas_and_stray_cells(tmp_path):
    cells = {"A1": "smiles", "B1": "mobility", "C1": "PLQY (%)", "C2": 0.785, "C3": "=C2*2", "XFD1048576": "stray"}
    for row, number in enumerate(NUMBERS, 2):
        cells |= {f"A{row}": "c1ccsc1", f"B{row}": number}

    def use_libreoffice_dimension(xml):
        assert b"A1:XFD1048576" in xml
        return xml.replace(b"A1:XFD1048576", b"1:1048576")

    write_xlsx(tmp_path / "dyes.XLSX", cells, use_libreoffice_dimension)
    columns = read_table(tmp_path / "dyes.XLSX").read_all().columns
    assert [float(cell) for cell in columns["mobility"][:4]] == NUMBERS
    assert columns["PLQY (%)"].to_list() == ["78.5%", "=C2*2", None, None, None]
    assert (columns.shape, columns[4, 3]) == ((5, 4), "stray")


def test_xls_reader_keeps_precision_and_percentages(tmp_path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("dyes")
    for column, (header, value) in enumerate({"smiles": "CO", "mobility": NUMBERS[0], "plqy": 0.07}.items()):
        sheet.write(0, column, header)
        sheet.write(1, column, value, xlwt.easyxf(num_format_str="0%" if header == "plqy" else "General"))
    workbook.save(str(tmp_path / "dyes.xls"))
    assert read_table(tmp_path / "dyes.xls").read_all().columns.rows() == [("CO", "3.7e-09", "7%")]


def test_ods_reader_expands_only_filled_repeats(tmp_path):
    def format_cell(text, attributes=""):
        return f"<t:table-cell {attributes}><p:p>{text}</p:p></t:table-cell>"

    filler = '<t:table-cell t:number-columns-repeated="16000"/>'
    rows = [
        (1, "".join(map(format_cell, ["smiles", "mobility", "plqy"])) + filler),
        (1_000_000, filler),
        (
            2,
            format_cell("CO")
            + format_cell("0,00", 'o:value-type="float" o:value="3.7E-009"')
            + format_cell("7 %", 'o:value-type="percentage" o:value="0.07"'),
        ),
    ]
    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for prefix, name in {"o": "office", "t": "table", "p": "text"}.items()
    )
    body = "".join(f'<t:table-row t:number-rows-repeated="{count}">{cells}</t:table-row>' for count, cells in rows)
    with zipfile.ZipFile(tmp_path / "dyes.ods", "w") as archive:
        archive.writestr("content.xml", f'<o:body {namespaces}><t:table t:name="dyes">{body}</t:table></o:body>')
    assert read_table(tmp_path / "dyes.ods").read_all().columns.rows() == [("CO", "3.7e-09", "7%")] * 2


def test_workbook_reader_rejects_damaged_and_oversized_files(tmp_path):
    (tmp_path / "damaged.xlsx").write_text("smiles\nCO\n")
    write_xlsx(tmp_path / "oversized.xlsx", {"A1": "smiles"}, lambda xml: xml + b" " * 20_000_000)
    for name, message in {"damaged.xlsx": "not a zip file", "oversized.xlsx": "expands to 19 MB"}.items():
        with pytest.raises(InputError, match=message):
            read_table(tmp_path / name)
