"""SD files and molfiles."""

import re
from collections.abc import Iterator
from pathlib import Path

from ocnet.io.columns import deduplicate_column_names
from ocnet.io.entry import Entry, Record
from ocnet.io.formats.text import read_line_groups

_FIELD_HEADER = re.compile(r">[^<]*<(.+)>[^>]*$|>\s*(DT\d+)")
_COUNTS_LINE_INDEX = 3


def read_sdf_records(path: Path) -> Iterator[Record]:
    """Yield each record of `path`. The title is the column `name`, or `title` if a data field is called `name`."""
    for lines in read_line_groups(path, lambda _, lines: lines[-1].startswith("$$$$")):
        if lines[-1].startswith("$$$$"):
            lines.pop()
        if not any(map(str.strip, lines)):
            continue
        end_index = next((index for index, line in enumerate(lines) if line.startswith("M  END")), len(lines))
        molblock = _align_header(lines[: end_index + 1])
        names, values = _parse_fields(lines[end_index + 1 :])
        *names, title_name = deduplicate_column_names([*names, "title" if "name" in names else "name"])
        cells = {title_name: molblock[0].strip() or None} | dict(zip(names, values, strict=True))
        yield cells, Entry(molblock="".join(molblock))


def _align_header(lines: list[str]) -> list[str]:
    """Return `lines` with three before the counts line: editors add blank lines between records, or strip them."""
    counts_index = next((i for i, line in enumerate(lines) if line.rstrip().endswith(("V2000", "V3000"))), None)
    if counts_index is None or "V2000" in (expected_line := "".join(lines[3:4])) or "V3000" in expected_line:
        return lines
    excess_count = counts_index - _COUNTS_LINE_INDEX
    if excess_count < 0:
        return ["\n"] * -excess_count + lines
    return lines if any(map(str.strip, lines[:excess_count])) else lines[excess_count:]


def _parse_fields(lines: list[str]) -> tuple[list[str], list[str | None]]:
    names: list[str] = []
    values: list[list[str]] = []
    for line in lines:
        if line.startswith(">") and len(line) < 1000 and (header := _FIELD_HEADER.match(line)):
            names.append(header[1] or header[2])
            values.append([])
        elif values:
            values[-1].append(line)
    return names, ["".join(value).strip() or None for value in values]
