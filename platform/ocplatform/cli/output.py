"""The output of a command's table: a file or standard output, with progress and failures on standard error."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from ocnet.errors import InputError
from ocplatform.cli.progress import replace_control_characters, report_failures, show_progress_bars

if TYPE_CHECKING:
    import polars as pl

    from ocnet.workflows.rows import ResultStream


class _AllRowsFailedError(Exception):
    """Aborts the replacement of an existing output file."""


def validate_output_path(output_path: Path | None, *input_paths: str | Path | None) -> None:
    """Raise `InputError` if `output_path` is the same file as one of `input_paths`, through any link."""
    for input_path in input_paths:
        # `os.path.exists` accepts any string, such as a SMILES that is too long for a path.
        both_exist = output_path and input_path and all(map(os.path.exists, (output_path, input_path)))
        if both_exist and os.path.samefile(str(output_path), str(input_path)):  # noqa: PTH121
            raise InputError(f"The output {output_path} is the input file {input_path}. Choose another output path.")


def write_results(results: ResultStream, out: Path | None) -> None:
    """Write `results` to the file `out`, or print them, and summarize the failed rows.

    A terminal gets a summary that fits its width, and a pipe gets every column. If every row fails,
    an existing `out` is kept and the exit code is 1.
    """
    # Imported lazily to keep `--help` fast.
    from ocnet.io.display.terminal import format_summary
    from ocnet.io.output import write_table
    from ocnet.io.results import STATUS_OK

    statuses: Counter[str] = Counter()

    def iter_batches() -> Iterator[pl.DataFrame]:
        with show_progress_bars() as on_progress:
            on_progress("rows", 0, results.row_count)
            for batch in results.batches:
                statuses.update(batch["status"] if "status" in batch.columns else {STATUS_OK: batch.height})
                on_progress("rows", statuses.total(), results.row_count)
                yield batch
        if out and out.exists() and statuses and not statuses[STATUS_OK]:
            raise _AllRowsFailedError

    if out:
        try:
            write_table(iter_batches(), out, results.row_count)
            typer.echo(f"Wrote {statuses.total():,} rows to {out}.", err=True)
        except _AllRowsFailedError:
            typer.echo(f"Kept the existing {out}, because every row failed.", err=True)
    elif sys.stdout.isatty():
        _print_lines(format_summary(iter_batches(), shutil.get_terminal_size().columns))
    else:
        print_table(iter_batches())
    row_count = statuses.total()
    del statuses[STATUS_OK]
    report_failures(statuses.elements(), f"of {row_count:,} rows failed")
    if statuses and statuses.total() == row_count:
        raise typer.Exit(1)


def print_table(batches: Iterable[pl.DataFrame], allow_vertical: bool = True) -> None:
    """Print every column of `batches`, aligned.

    With `allow_vertical`, a short table that is wider than the terminal is printed with one line for each cell.
    """
    from ocnet.io.display.terminal import format_complete_table

    _print_lines(format_complete_table(batches, shutil.get_terminal_size().columns if allow_vertical else None))


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(replace_control_characters(line))
