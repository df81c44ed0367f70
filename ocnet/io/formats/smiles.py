"""SMILES files: one structure on each line, optionally followed by a name."""

import re
from collections.abc import Iterator
from pathlib import Path

from rdkit import Chem, rdBase

from ocnet.chem.materials import is_material_name
from ocnet.chem.molecule import MAX_SMILES_LENGTH
from ocnet.io.columns import find_smiles_columns
from ocnet.io.entry import Entry, Record
from ocnet.io.formats.text import read_lines

# The CXSMILES extension belongs to the structure: it can mark a repeat unit or a radical.
_LINE = re.compile(r"(\S+(?:\s+\|[^|]*\|)?)\s*(.*)", re.DOTALL)


def split_smiles_line(line: str) -> tuple[str, str]:
    """Return the structure and the name on `line`. Either can be empty."""
    line = line.strip()
    match = _LINE.fullmatch(line)
    return (match[1], match[2]) if match and not (match[2] and is_material_name(line)) else (line, "")


def is_structure_text(text: str) -> bool:
    """Return whether `text` is a material's name or has the syntax of a SMILES. Its chemistry is not checked."""
    if len(text) > MAX_SMILES_LENGTH:
        return False
    smiles, name = split_smiles_line(text)
    if not smiles or name:
        return False
    with rdBase.BlockLogs():
        is_plain = smiles.isascii() and smiles.isprintable()
        return is_material_name(smiles) or (
            is_plain and Chem.MolFromSmiles(smiles.split()[0], sanitize=False) is not None
        )


def read_smiles_records(path: Path) -> Iterator[Record]:
    """Yield the columns `smiles` and `name` for each line of `path`, except for comments and headers."""
    for line in read_lines(path):
        smiles, name = split_smiles_line(line)
        if smiles and not smiles.startswith("#") and not is_smiles_header(smiles):
            yield {"smiles": smiles, "name": name} if name else {"smiles": smiles}, Entry(smiles=smiles)


def is_smiles_header(word: str) -> bool:
    """Return whether `word` is a header of a SMILES column."""
    # The first test skips the slower match for almost every SMILES.
    return ("m" in word.lower() or word.lower() == "structure") and bool(find_smiles_columns([word], None))
