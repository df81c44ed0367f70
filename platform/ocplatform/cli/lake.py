"""`ocnet sql`, `ocnet status` and `ocnet maintain`. Imports inside the commands keep the start-up time short."""

from typing import Annotated

import typer

from ocnet.errors import InputError
from ocplatform.cli.options import DEFAULT_LAKE, LakeUri, Out


def sql(
    query: Annotated[
        str | None,
        typer.Argument(
            help="A SELECT in DuckDB's dialect, or a table's name to list its columns. Omit it to list the tables."
        ),
    ] = None,
    lake_uri: LakeUri = DEFAULT_LAKE,
    at: Annotated[
        list[str] | None, typer.Option(metavar="TABLE=VERSION", help="Read an old version of a table. Repeatable.")
    ] = None,
    out: Out = None,
) -> None:
    """Query the lake's tables by name. The view molecule_summary has each molecule's labels and predictions.

    Chemical functions: has_substructure(smiles, smarts), similarity(smiles, reference), standard_smiles(text).

    Example: ocnet sql "SELECT smiles, s0s1_ev FROM labels JOIN molecules USING (molecule_id) ORDER BY 2 LIMIT 5"
    """
    from ocnet.io.output import write_table
    from ocplatform.cli.output import print_table
    from ocplatform.lake.dialect.summary import SUMMARY_VIEW
    from ocplatform.lake.sql import SqlSession
    from ocplatform.lake.statistics import describe_columns, get_table_sizes
    from ocplatform.lake.store import Lake

    lake = Lake.open(lake_uri)
    with SqlSession(lake, dict(map(_parse_table_version, at or [])), allow_files=True) as session:
        if query is None:
            frames = iter([get_table_sizes(lake)])
        elif query.lower() == SUMMARY_VIEW:
            frames = iter([session.query(f"SELECT column_name AS column, column_type AS type FROM (DESCRIBE {query})")])
        elif query.isidentifier():
            frames = iter([describe_columns(query.lower())])
        else:
            frames = session.iter_frames(query)
        if out:
            write_table(frames, out)
            typer.echo(f"Wrote {out}.", err=True)
        else:
            print_table(frames, allow_vertical=query is not None and not query.isidentifier())


def _parse_table_version(text: str) -> tuple[str, int]:
    name, _, version = text.partition("=")
    if not version.isdecimal():
        raise InputError(f"--at {text}: expected TABLE=VERSION, such as labels=3.")
    return name.lower(), int(version)


def status(lake_uri: LakeUri = DEFAULT_LAKE) -> None:
    """Show the rows, failures and throughput of each step, and the progress of running steps.

    Example: ocnet status --lake ./lake
    """
    from ocplatform.cli.output import print_table
    from ocplatform.lake.statistics import get_table_sizes
    from ocplatform.lake.store import Lake
    from ocplatform.report.status import summarize_failures, summarize_running_steps, summarize_steps

    lake = Lake.open(lake_uri)
    print(f"Lake: {lake.uri}")
    sections = {
        "Tables": get_table_sizes(lake).drop("one row for each"),
        "Steps": summarize_steps(lake),
        "Most frequent failures": summarize_failures(lake),
        "Running now": summarize_running_steps(lake),
    }
    for title, rows in sections.items():
        if not rows.is_empty():
            print(f"\n{title}")
            print_table([rows], allow_vertical=False)


def maintain(
    lake_uri: LakeUri = DEFAULT_LAKE,
    keep_hours: Annotated[
        int, typer.Option(min=0, help="Keep replaced files this long, for running jobs and queries of old versions.")
    ] = 168,
) -> None:
    """Compact the tables and delete unused files. Every version that a model was trained on stays readable.

    After a lake has been moved, this also updates the paths in its MLflow database.

    Example: ocnet maintain --lake s3://bucket/lake
    """
    from ocplatform.cli.output import print_table
    from ocplatform.lake.heartbeats import list_running_steps
    from ocplatform.lake.maintenance import maintain_lake
    from ocplatform.lake.store import Lake
    from ocplatform.tracking.relocation import relocate_artifacts
    from ocplatform.tracking.store import TrackingStore

    lake = Lake.open(lake_uri)
    if not keep_hours and list_running_steps(lake):
        raise InputError("A job is running, and --keep-hours 0 would delete the files that it is writing.")
    print_table([maintain_lake(lake, keep_hours)], allow_vertical=False)
    if relocate_artifacts(TrackingStore.from_lake(lake.uri)):
        typer.echo("The lake has moved: updated the artifact paths in its MLflow database.", err=True)
