"""Tripos MOL2 files.

Programs disagree on MOL2's atom and bond types, and RDKit accepts only Corina's. So a record with hydrogens is read as
atoms with a total charge, and only one without hydrogens depends on its bond table.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from ocnet.io.entry import Entry, Record
from ocnet.io.formats.atoms import build_atoms_entry, parse_coordinate, parse_element
from ocnet.io.formats.text import read_line_groups

_MOLECULE_TAG = "@<TRIPOS>MOLECULE"
_MAX_CHARGE_ERROR = 0.2


def read_mol2_records(path: Path) -> Iterator[Record]:
    """Yield the column `name` for each molecule of `path`."""
    for lines in read_line_groups(path, lambda line, _: line.startswith(_MOLECULE_TAG)):
        if lines[0].startswith(_MOLECULE_TAG):
            yield {"name": "".join(lines[1:2]).strip() or None}, _build_entry("".join(lines))


def _build_entry(text: str) -> Entry:
    sections = {name.strip(): body for name, _, body in (part.partition("\n") for part in text.split("@<TRIPOS>"))}
    rows = [line.split() for line in sections.get("ATOM", "").splitlines() if line.strip() and line[0] != "#"]
    declared_count = (
        ("".join(sections["MOLECULE"].split("\n")[1:2]).split() or ["no"])[0] if "MOLECULE" in sections else "no"
    )
    if declared_count != str(len(rows)):
        return Entry(read_error=f"the record says {declared_count[:20]} atoms and has {len(rows)}")
    if any(len(row) < 6 for row in rows):
        return Entry(read_error="a MOL2 atom needs an id, a name, three coordinates and a type")
    rows = [row for row in rows if row[5].upper() != "LP"]  # lone pairs
    symbols = [_get_element_symbol(row[5]) for row in rows]
    if 1 not in map(parse_element, symbols) and not any(row[5].islower() for row in rows):
        return Entry(molblock=text.rstrip() + "\n", block_format="mol2")
    charge = _compute_total_charge(rows, sections.get("UNITY_ATOM_ATTR", ""))
    if not math.isfinite(charge) or abs(charge - round(charge)) > _MAX_CHARGE_ERROR or abs(charge) > 99:
        return Entry(read_error=f"the partial charges sum to {charge:.2f}, which is not a whole number")
    return build_atoms_entry(symbols, [list(map(parse_coordinate, row[2:5])) for row in rows], round(charge))


def _get_element_symbol(atom_type: str) -> str:
    if atom_type.islower() and "." not in atom_type:  # GAFF: `ca` is an aromatic carbon, and `na` a nitrogen.
        return atom_type if atom_type in ("cl", "br") else atom_type[0]
    return atom_type.partition(".")[0]


def _compute_total_charge(rows: list[list[str]], attributes: str) -> float:
    """Return the sum of Open Babel's formal charges if there are any, and otherwise that of the partial charges."""
    formal_charges = re.findall(r"^charge +([+-]?[0-9]{1,2})\s*$", attributes, re.MULTILINE)
    return sum(map(parse_coordinate, formal_charges or [row[8] for row in rows if len(row) > 8]))
