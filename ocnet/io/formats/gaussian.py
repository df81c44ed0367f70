"""Gaussian input files, with Cartesian coordinates or a Z-matrix.

ASE's reader rejects freeze codes and `opt=modredundant`, and ignores `units=bohr`, so only its Z-matrix parser is used.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from ocnet.io.entry import Entry, Record
from ocnet.io.formats.atoms import build_atoms_entry, parse_coordinate
from ocnet.io.formats.text import read_line_groups
from ocnet.units import ANGSTROM_PER_BOHR

_CHARGE_AND_MULTIPLICITY = re.compile(r"([+-]?[0-9]{1,2})[\s,]+([0-9]{1,2})(?:[\s,]+[+-]?[0-9]{1,2})*+")
_USES_BOHR = re.compile(r"\bunits?\s*[=(][\s(=]*(?:\w+\s*,\s*)?(?:au|bohr)", re.IGNORECASE)
_USES_CHECKPOINT = re.compile(r"\bgeom\w*\s*[=(]\S{0,80}(?:check|chk)", re.IGNORECASE)
_VARIABLE_HEADING = re.compile(r"(variables|constants):?", re.IGNORECASE)
_MAX_Z_MATRIX_LINE_COUNT = 2000


def read_gaussian_records(path: Path) -> Iterator[Record]:
    """Yield the columns `title`, `route`, `charge` and `multiplicity` for each job of `path` that has a structure."""
    for job_index, lines in enumerate(read_line_groups(path, lambda line, _: line.strip().lower() == "--link1--")):
        lines = [line.partition("!")[0].strip() for line in lines if not line.lstrip().startswith(("%", "!", "--"))]
        sections = [list(section) for is_filled, section in groupby(lines, bool) if is_filled]
        route = " ".join(sections[0]) if sections else ""
        if job_index and _USES_CHECKPOINT.search(route):
            continue  # The job continues from the previous one's geometry.
        # The title can itself look like the charge line, and is sometimes blank.
        index = next((i for i in (2, 1) if i < len(sections) and _is_molecule_section(sections[i])), None)
        if index is None or not route.startswith("#"):
            reason = "not a Gaussian input: expected a # route, a title, the charge and multiplicity, and the atoms"
            yield {"title": None, "route": route or None}, Entry(read_error=reason)
            continue
        charge, multiplicity = re.split(r"[\s,]+", sections[index][0])[:2]
        title = " ".join(sections[1]) if index == 2 else None
        cells = {"title": title, "route": route, "charge": charge, "multiplicity": multiplicity}
        scale = ANGSTROM_PER_BOHR if _USES_BOHR.search(route) else 1.0
        yield cells, _build_entry(sections[index][1:], sections[index + 1 : index + 3], scale).with_declarations(cells)


def _is_molecule_section(lines: list[str]) -> bool:
    return len(lines) > 1 and bool(_CHARGE_AND_MULTIPLICITY.fullmatch(lines[0]))


def _build_entry(atom_lines: list[str], later_sections: list[list[str]], angstrom_per_unit: float) -> Entry:
    # `C(Fragment=1)` and `C-CA--0.1` are carbon atoms. A counterpoise ghost, `C-Bq`, is not.
    rows = [re.sub(r"\([^()]*\)", "", line).replace(",", " ").split() or [""] for line in atom_lines]
    rows = [["Bq" if row[0].lower().endswith("-bq") else row[0].partition("-")[0], *row[1:]] for row in rows]
    if len(rows[0]) == 1:
        return _build_z_matrix_entry(rows, later_sections, angstrom_per_unit)
    labels, positions, lattice = [], [], []
    for label, *columns in rows:
        has_freeze_code = len(columns) > 3 and columns[0] in ("0", "-1") and not np.isnan(parse_coordinate(columns[3]))
        vector = [angstrom_per_unit * parse_coordinate(text) for text in columns[has_freeze_code:][:3]]
        if label.lower() == "tv":
            lattice.append(vector)
        elif label.upper() != "X":
            labels.append(label)
            positions.append(vector)
    if len(lattice) > 3 or any(len(vector) < 3 for vector in lattice):
        return Entry(read_error="a periodic input has up to three Tv lines, with three numbers each")
    return build_atoms_entry(labels, positions, lattice_angstrom=lattice and lattice + [[0, 0, 0]] * (3 - len(lattice)))


def _build_z_matrix_entry(rows: list[list[str]], later_sections: list[list[str]], angstrom_per_unit: float) -> Entry:
    from ase.io.zmatrix import parse_zmatrix  # Imported lazily: it takes longer than the rest of the reader.

    atom_count = next((i for i, row in enumerate(rows) if _VARIABLE_HEADING.fullmatch(row[0])), len(rows))
    if atom_count > _MAX_Z_MATRIX_LINE_COUNT or any(row[7:8] not in ([], ["0"]) for row in rows[:atom_count]):
        return Entry(read_error=f"a Z-matrix needs dihedral angles, and at most {_MAX_Z_MATRIX_LINE_COUNT} atoms")
    definitions = [" ".join(row) for row in rows[atom_count:]] + [line for lines in later_sections for line in lines]
    pairs = [line.replace("=", " ").replace(",", " ").split() for line in definitions]
    variables = {pair[0]: parse_coordinate(pair[1]) for pair in pairs if len(pair) > 1 and pair[0][0].isalpha()}
    try:
        with np.errstate(all="ignore"):
            atoms = parse_zmatrix([" ".join(row[:7]) for row in rows[:atom_count]], defs=variables)
    except Exception as error:  # ASE raises many types for a malformed Z-matrix.
        return Entry(read_error=f"not a readable Z-matrix: {type(error).__name__}: {str(error)[:100]}")
    atoms = atoms[atoms.numbers > 0]  # Drops the dummy atoms.
    return build_atoms_entry(atoms.get_chemical_symbols(), angstrom_per_unit * atoms.positions)
