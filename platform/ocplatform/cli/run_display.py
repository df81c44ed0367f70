"""The output of `ocnet run`: one line for each step, the cost estimate and the final summary."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import typer

from ocplatform.cli.options import DEFAULT_LAKE
from ocplatform.cli.output import print_table
from ocplatform.cli.progress import TaskProgress, show_progress
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.cost_estimate import estimate_job_cost
from ocplatform.jobs.progress import StepProgress
from ocplatform.lake.statistics import get_table_sizes
from ocplatform.tracking.store import redact_credentials

_BOOKKEEPING_TABLES = ["ledger", "pins", "selections"]


@contextmanager
def show_step_progress(progress: StepProgress) -> Iterator[None]:
    """Display `progress` while the block runs, then print the step's outcome."""

    def get_task() -> TaskProgress:
        heartbeat = progress.get_heartbeat()
        return TaskProgress(
            name=heartbeat.step,
            finished_count=heartbeat.finished_count,
            total_count=heartbeat.total_count,
            elapsed_s=heartbeat.elapsed_s,
            remaining_s=heartbeat.remaining_s,
            failed_count=heartbeat.failed_count,
        )

    with show_progress(lambda: [get_task()]):
        yield
    typer.echo(f"{get_task().format_prefix()} {_format_outcome(progress)}", err=True)


def _format_outcome(progress: StepProgress) -> str:
    row_counts = progress.new_row_counts
    added = [f"+{count:,} {table}" for table, count in row_counts.items() if table not in _BOOKKEEPING_TABLES]
    if progress.result or progress.total_count is None:
        return ", ".join([progress.result, *added])
    parts = added or [
        f"{progress.processed_count:,} done, no new rows" if progress.processed_count else "nothing to do"
    ]
    if progress.failed_count and "failures" not in row_counts:
        parts.append(f"{progress.failed_count:,} failed earlier")
    if deferred := progress.deferred_counts:
        parts.append(f"{deferred.total():,} still pending: {deferred.most_common(1)[0][0]}")
    return ", ".join(parts)


def exit_with_resume_hint(message: str, exit_code: int) -> NoReturn:
    """Print `message` without credentials, say that the job can be resumed, and exit with `exit_code`."""
    typer.echo(redact_credentials(message), err=True)
    typer.echo("Committed rows are kept: run the same command to resume.", err=True)
    raise typer.Exit(exit_code)


def print_cost_estimate(steps: Sequence[StepContext]) -> None:
    """Print the pending work of `steps` and its estimated cost."""
    print_table([estimate_job_cost(steps)], allow_vertical=False)


def print_run_summary(steps: Sequence[StepContext], lake_uri: str, tracking_uri: str | None) -> None:
    """Print the table sizes after `steps`, and example commands for `lake_uri` and `tracking_uri`.

    Exits with 1 if infrastructure faults left units pending, or if every unit of a step has failed.
    """
    sizes = get_table_sizes(steps[0].lake)
    print(f"\nThe lake at {steps[0].lake.uri} holds:\n")
    data_tables = sizes.filter(~sizes["table"].is_in(_BOOKKEEPING_TABLES))
    print_table([data_tables.drop("version", "size_mb")], allow_vertical=False)
    lake = "" if lake_uri == os.environ.get("OCNET_LAKE", DEFAULT_LAKE) else f" --lake {shlex.quote(lake_uri)}"
    tracking = f" --tracking-uri {shlex.quote(redact_credentials(tracking_uri))}" if tracking_uri else ""
    models = [step.progress.result for step in steps if step.progress.result.startswith("models:/")]
    query = "SELECT smiles, family, mol_weight FROM molecules LIMIT 5"
    if "labels" in sizes["table"]:
        query = "SELECT smiles, gap_ev, s0s1_ev FROM labels JOIN molecules USING (molecule_id) ORDER BY 3 LIMIT 5"
    print(f'\nTry next:\n  ocnet sql "{query}"{lake}\n  ocnet status{lake}')
    print(f"  ocnet lineage {models[-1]}{lake}{tracking}" if models else f"  ocnet report --out report.html{lake}")
    for progress in (step.progress for step in steps):
        if progress.deferred_counts:
            exit_with_resume_hint(f"\nError: infrastructure faults left units pending in {progress.step}.", exit_code=1)
        if progress.failed_count and not progress.finished_count:
            message = f"\nError: every unit of {progress.step} has failed. `ocnet status{lake}` lists the reasons."
            typer.echo(message, err=True)
            raise typer.Exit(1)
