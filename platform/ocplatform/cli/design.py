"""`ocnet design`."""

from typing import Annotated

import typer

from ocnet.design.settings import DEFAULT_COUNT, DesignSettings
from ocnet.quantum.labels import LabelLevel
from ocplatform.cli.options import DEFAULT_LAKE, LakeUri, Out, Seed, SmilesColumn, TrackingUri, WorkerCount
from ocplatform.cli.output import validate_output_path, write_results
from ocplatform.cli.predict import locate_model_option
from ocplatform.cli.progress import replace_control_characters, show_progress_bars


def design(
    goal: Annotated[
        list[str], typer.Option(help="COLUMN=MIN:MAX with either end open, COLUMN=max or COLUMN=min. May be repeated.")
    ],
    count: Annotated[int, typer.Option(min=1, help="The number of molecules to propose.")] = DEFAULT_COUNT,
    lead: Annotated[
        list[str] | None, typer.Option(help="A SMILES or name to propose analogues of. May be repeated.")
    ] = None,
    core: Annotated[
        str | None,
        typer.Option(help="A SMILES or SMARTS that analogues keep. Default: the lead's largest ring system."),
    ] = None,
    candidates: Annotated[
        str | None, typer.Option(metavar="FILE", help="A pool to choose from, instead of a search.")
    ] = None,
    measured: Annotated[
        str | None, typer.Option(metavar="FILE", help="Results to learn from. They are not proposed.")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(help="A model directory or models:/ URI, used before the shipped models. May be repeated."),
    ] = None,
    solvent: Annotated[str | None, typer.Option(help="The solvent of the predictions.")] = None,
    level: Annotated[
        LabelLevel | None, typer.Option(help="Use labels at this level, not a model, for the columns that labels have.")
    ] = None,
    max_sa_score: Annotated[
        float, typer.Option(help="The limit on synthetic accessibility, from 1 (easy) to 10.")
    ] = DesignSettings.max_sa_score,
    max_heavy_atoms: Annotated[int, typer.Option(help="The size limit.")] = DesignSettings.max_heavy_atoms,
    search_size: Annotated[int, typer.Option(help="Candidates that the search scores.")] = DesignSettings.search_size,
    seed: Seed = 0,
    out: Out = None,
    smiles_column: SmilesColumn = None,
    workers: WorkerCount = None,
    lake: LakeUri = DEFAULT_LAKE,
    tracking_uri: TrackingUri = None,
) -> None:
    """Propose the next molecules to make: from scratch, as analogues of leads, or from a pool.

    Example: ocnet design --lead DABNA-1 --goal emission_nm=490:510 --count 20 --out analogues.csv
    """
    from ocnet.workflows.design import run_design
    from ocnet.workflows.predict import assign_model_names
    from ocnet.workflows.rows import ResultStream

    validate_output_path(out, candidates, measured)
    settings = DesignSettings(tuple(lead or ()), core, max_sa_score, max_heavy_atoms, search_size)
    models = {
        name: locate_model_option(str(uri), lake, tracking_uri) for name, uri in assign_model_names(model or []).items()
    }

    with show_progress_bars() as on_progress:
        result = run_design(
            goal,
            count,
            settings,
            candidates,
            measured,
            models,
            solvent,
            level,
            seed,
            smiles_column,
            workers,
            on_progress,
        )
    write_results(ResultStream(len(result.table), iter([result.table])), out)
    for note in result.notes:
        typer.echo(replace_control_characters(note), err=True)
