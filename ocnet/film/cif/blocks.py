"""The data blocks of a CIF file. cifflow parses it, because it recovers from syntax errors in unrelated tags."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cifflow
import gemmi

from ocnet.errors import InputError, ItemError

_MAX_FILE_BYTES = 30_000_000  # Embedded reflections, which are one text field, take a few MB.
_MAX_WORD_COUNT = 300_000  # outside text fields; the parser needs up to 2 kB for each
_MAX_BLOCK_COUNT = 2000
_MAX_MAGNITUDE = 1e9
_USED_TAG_PREFIXES = (
    "_atom_site_",
    "_cell_",
    "_chemical_formula_",
    "_exptl_crystal_density_diffrn",
    "_platon_squeeze_",
    "_smtbx_masks_",
    "_space_group_",
    "_symmetry_",
)
_STRUCTURE_TAGS = {"_atom_site_fract_x", "_cell_length_a"}
_MISSING_VALUES = {"", ".", "?"}


@dataclass(frozen=True)
class CifBlock:
    """The structural tags of one data block, in lower case. A missing value is an empty string."""

    name: str
    values: Mapping[str, list[str]]

    def get_text(self, tag: str) -> str:
        """Return the value of the scalar `tag`, or an empty string.

        Raises:
            ItemError: The block gives `tag` different values.
        """
        texts = list(dict.fromkeys(filter(None, self.values.get(tag, ()))))
        if len(texts) > 1:
            raise ItemError("input", f"{tag} has conflicting values: {texts[0][:40]!r} and {texts[1][:40]!r}")
        return texts[0] if texts else ""

    def get_number(self, tag: str) -> float | None:
        """Return the value of the scalar `tag` without its standard uncertainty, or None if it is missing.

        Raises:
            ItemError: The value is not a number.
        """
        return parse_cif_number(text, tag) if (text := self.get_text(tag)) else None


def parse_cif_number(text: str, description: str) -> float:
    """Return the number in `text`, such as `7.4(2)`, or raise an `ItemError` that names `description`."""
    number = gemmi.cif.as_number(text) if text.isascii() else math.nan
    if not abs(number) < _MAX_MAGNITUDE:
        raise ItemError("input", f"{description} is not a plausible number: {text[:40]!r}")
    return number


def read_cif_blocks(path: Path) -> list[CifBlock]:
    """Return the blocks of the file `path` that have a cell or coordinates.

    Raises:
        InputError: The file is unreadable or too large, or has no such block.
    """
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(text) > _MAX_FILE_BYTES:
        raise InputError(f"{path.name} is larger than {_MAX_FILE_BYTES // 10**6} MB; remove its reflection data.")
    words = re.finditer(r"(?s)\n;.*?\n;|\S+", text)
    if next(islice(words, _MAX_WORD_COUNT, None), None):
        raise InputError(f"{path.name} has more than {_MAX_WORD_COUNT:,} values; split it, or remove its reflections.")
    document, errors = cifflow.build(text)
    if len(document.blocks) > _MAX_BLOCK_COUNT:
        raise InputError(f"{path.name} has {len(document.blocks):,} data blocks; the limit is {_MAX_BLOCK_COUNT:,}.")
    blocks = [_extract_block(block) for name in dict.fromkeys(document.blocks) for block in document.get_all(name)]
    if structures := [block for block in blocks if _STRUCTURE_TAGS & block.values.keys()]:
        return structures
    cause = f" The first syntax error is on line {errors[0].line}: {errors[0].message[:100]!r}." if errors else ""
    raise InputError(f"{path.name} has no CIF data block with a crystal structure, or is not UTF-8 text.{cause}")


def _extract_block(block: cifflow.CifBlock) -> CifBlock:
    values = {}
    for tag in block.tags:
        name = tag.lower().replace(".", "_")  # The current dictionaries write `_cell.length_a`.
        if name.startswith(_USED_TAG_PREFIXES):
            texts = (str(value).strip().strip('"') for value in block[tag])
            values[name] = ["" if text in _MISSING_VALUES else text for text in texts]
    return CifBlock(block.name, values)
