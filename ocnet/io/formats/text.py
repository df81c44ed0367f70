"""The lines and multi-line records of a text file, within the size limits."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from ocnet.errors import InputError
from ocnet.io.formats.limits import MAX_BLANK_LINE_COUNT, MAX_LINE_LENGTH, MAX_RECORD_LENGTH, MAX_RECORD_LINE_COUNT


def read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of the UTF-8 file `path`, which is decompressed if its name ends in `.gz`.

    Raises:
        InputError: The file is unreadable, is not UTF-8, or exceeds a limit on line length or blank lines.
    """
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    blank_count = 0
    try:
        with open_file(path, "rt", encoding="utf-8-sig") as file:
            while line := file.readline(MAX_LINE_LENGTH + 1):
                if len(line) > MAX_LINE_LENGTH:
                    raise InputError(f"{path.name} has a line of over {MAX_LINE_LENGTH:,} characters, the limit.")
                blank_count = 0 if line.strip(" \t\n,;|") else blank_count + 1 + len(line) // 256
                if blank_count > MAX_BLANK_LINE_COUNT:
                    raise InputError(
                        f"{path.name} is over the limit of {MAX_BLANK_LINE_COUNT:,} consecutive blank lines."
                    )
                yield line
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not in the UTF-8 encoding. Save it as 'CSV UTF-8' or as .xlsx.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path.name} cannot be read: {error}") from None


def read_line_groups(path: Path, is_record_start: Callable[[str, list[str]], bool]) -> Iterator[list[str]]:
    """Yield the lines of each record of `path`, skipping blank records.

    Args:
        path: The file.
        is_record_start: Given a line and the nonempty list of the current record's lines, whether it starts another.

    Raises:
        InputError: As `read_lines`, or if a record exceeds the size limits.
    """
    lines: list[str] = []
    length, record_number = 0, 1
    for line in read_lines(path):
        if lines and is_record_start(line, lines):
            if any(map(str.strip, lines)):
                yield lines
                record_number += 1
            lines, length = [], 0
        lines.append(line)
        length += len(line)
        if length > MAX_RECORD_LENGTH or len(lines) > MAX_RECORD_LINE_COUNT:
            raise InputError(
                f"{path.name}, record {record_number}: its size is over the limit of {MAX_RECORD_LINE_COUNT:,} lines "
                f"or {MAX_RECORD_LENGTH:,} characters."
            )
    if any(map(str.strip, lines)):
        yield lines
