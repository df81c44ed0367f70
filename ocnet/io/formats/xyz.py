"""XYZ and extended XYZ files, with any number of frames."""

import io
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ocnet.errors import InputError
from ocnet.io.columns import deduplicate_column_names
from ocnet.io.declarations import classify_field, parse_integer
from ocnet.io.entry import Entry, Record
from ocnet.io.formats.atoms import build_atoms_entry, parse_coordinate, parse_element
from ocnet.io.formats.limits import MAX_CELL_LENGTH
from ocnet.io.formats.text import read_line_groups

_ATOM_COUNT = re.compile(r"\s*[0-9]{1,9}\s*")
_KEY = r"[^\s=,;\"]{1,64}+"
_FIELD = re.compile(rf"""(?<![^\s,;])({_KEY})\s{{0,9}}=\s{{0,9}}(?:"([^"]*)"|((?:(?![,;]\s?{_KEY}\s?=)\S)+))""")
# `charge: 2` or `Multiplicity 1` in free text.
_PROSE_FIELD = re.compile(
    r"\b((?:total_|net_|formal_)?(?:charge|chrg|chg)|(?:spin_)?mult(?:iplicity)?|uhf)\b[\s:\"']{1,9}"
    r"([+-]?[0-9]{1,2}(?:\.0*)?[+-]?)(?!\w|\.[0-9])",
    re.IGNORECASE,
)
_CHARGE_AND_MULTIPLICITY = re.compile(r"([+-]?[0-9])(?:\s*,\s*|\s+)([1-9])|([+-][1-9]|[1-9][+-])")
_ION_CHARGES = {"dication": "2", "dianion": "-2"}
_PROPERTIES = re.compile(r"(?:\w+:[RISL]:[0-9]{1,2}(?::|$)){1,64}")


def read_xyz_records(path: Path) -> Iterator[Record]:
    """Yield each frame of `path`. The `key=value` pairs on its comment line become columns.

    Raises:
        InputError: The file does not start with an atom count, or a frame is over the size limit.
    """
    # A frame extends to the next atom count, whatever its own says, so that a wrong count fails only one frame.
    for lines in read_line_groups(path, _is_frame_start):
        if not _ATOM_COUNT.fullmatch(lines[0]):
            first_line = next(filter(str.strip, lines)).strip()
            raise InputError(f"{path.name} starts with {first_line[:40]!r}; an .xyz file starts with its atom count.")
        comment = "".join(lines[1:2]).strip()
        cells, fields = _parse_comment(comment) if len(comment) <= MAX_CELL_LENGTH else ({"comment": comment}, {})
        atom_count, body = int(lines[0]), list(filter(str.strip, lines[2:]))
        trailer = body[atom_count:]
        if len(body) < atom_count or any(map(_is_atom_line, trailer)):
            actual_count = len(body[:atom_count]) + sum(map(_is_atom_line, trailer))
            yield cells, Entry(read_error=f"the frame says {atom_count} atoms and has {actual_count}")
            continue
        if trailer:  # QM9 appends frequencies, SMILES and InChI.
            cells[deduplicate_column_names([*cells, "trailer"])[-1]] = "".join(trailer).strip()
        yield cells, _build_frame_entry(body[:atom_count], fields)


def _is_frame_start(line: str, lines: list[str]) -> bool:
    is_comment = len(lines) == 1 and bool(lines[0].strip())
    return not is_comment and bool(_ATOM_COUNT.fullmatch(line))


def _is_atom_line(line: str) -> bool:
    label, *numbers = line.split()
    return len(numbers) >= 3 and bool(parse_element(label)) and not math.isnan(sum(map(parse_coordinate, numbers[:3])))


def _parse_comment(comment: str) -> tuple[dict[str, str | None], dict[str, str]]:
    """Return the columns, and the fields that describe the structure, including those in free text."""
    pairs = [(key, quoted or bare.rstrip(",;")) for key, quoted, bare in _FIELD.findall(comment)]
    prose = _FIELD.sub("", comment).strip(" ,;\t")
    columns = pairs if pairs and not prose else [*pairs, ("comment", comment)]
    cells = dict(
        zip(deduplicate_column_names([key for key, _ in columns]), (v or None for _, v in columns), strict=True)
    )

    pairs = [("charge" if key == "q" else key, value) for key, value in pairs + _PROSE_FIELD.findall(prose)]
    if match := _CHARGE_AND_MULTIPLICITY.fullmatch(prose):
        pairs += [("charge", match[1] or match[3]), ("multiplicity", match[2] or "1")]
    if not any(classify_field(key) == "charge" for key, _ in pairs):
        pairs += [("charge", charge) for word, charge in _ION_CHARGES.items() if word in prose.lower()]
    fields: dict[str, str] = {}
    for key, value in pairs:
        # A repeated key gets a suffix that header matching ignores, so that conflicting values are detected.
        if fields.setdefault(key.lower(), value) != value:
            fields[f"{key.lower()}_"] = value
    return cells, fields


def _build_frame_entry(atom_lines: list[str], fields: Mapping[str, str]) -> Entry:
    for key, value in fields.items():
        if classify_field(key) == "charge" and parse_integer(value) is None:
            return Entry(read_error=f"{key} {value[:20]!r} is not a whole number")
    if "lattice" in fields or _PROPERTIES.fullmatch(fields.get("properties", "")):
        return _build_extended_entry(atom_lines, fields).with_declarations(fields)
    rows = [line.split(maxsplit=4) for line in atom_lines]
    positions = [[parse_coordinate(text.rstrip(",")) for text in row[1:4]] for row in rows]
    entry = build_atoms_entry([row[0].rstrip(",") for row in rows], positions, smiles=fields.get("smiles", ""))
    return entry.with_declarations(fields)


def _build_extended_entry(atom_lines: list[str], fields: Mapping[str, str]) -> Entry:
    from ase.io.extxyz import read_extxyz  # Imported lazily: it takes longer than the rest of the reader.

    if "properties" in fields and not _PROPERTIES.fullmatch(fields["properties"]):
        return Entry(read_error=f"Properties={fields['properties'][:60]!r} is not a list of name:type:columns")
    comment = " ".join(
        f'{key}="{fields[key.lower()]}"' for key in ("Lattice", "Properties", "pbc") if key.lower() in fields
    )
    frame = "\n".join([str(len(atom_lines)), comment, *map(str.strip, atom_lines), ""])
    try:
        atoms = next(read_extxyz(io.StringIO(frame), 0))
        partial_charges = atoms.calc.results.get("charges") if atoms.calc else None
        charge = round(float((atoms.get_initial_charges() if partial_charges is None else partial_charges).sum()))
    except Exception as error:  # ASE raises many types for a malformed frame.
        return Entry(read_error=f"not a readable extended XYZ frame: {type(error).__name__}: {str(error)[:100]}")
    lattice = atoms.cell.array * atoms.pbc[:, None]
    return build_atoms_entry(atoms.get_chemical_symbols(), atoms.positions, charge, fields.get("smiles", ""), lattice)
