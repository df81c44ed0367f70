"""The commands `ocnet lineage` and `ocnet report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ocnet.errors import InputError
from ocplatform.cli.options import DEFAULT_LAKE, LakeUri, TrackingUri
from ocplatform.cli.output import print_table

if TYPE_CHECKING:
    from ocplatform.tracking.store import TrackingStore


def lineage(
    model: Annotated[
        str | None, typer.Argument(help="A registered model's name, a models:/ URI, or a model directory.")
    ] = None,
    lake: LakeUri = DEFAULT_LAKE,
    tracking_uri: TrackingUri = None,
) -> None:
    """Show the parent models, table versions, job file and code version behind a model. Without one, list the models.

    Example: ocnet lineage models:/tune@current
    """
    from ocplatform.report.lineage import format_lineage
    from ocplatform.tracking.lineage import find_registered_model, list_ancestry
    from ocplatform.tracking.registry import resolve_model
    from ocplatform.tracking.store import TrackingStore

    tracking = TrackingStore.from_lake(lake, tracking_uri)
    if model is None:
        _print_models(tracking)
        return
    is_name = "/" not in model and not Path(model, "model.json").exists()
    pinned = find_registered_model(resolve_model(f"models:/{model}" if is_name else model, tracking), tracking)
    if not pinned.tracking:
        raise InputError(f"No model in {tracking} has the weights of {model}. Check --lake or --tracking-uri.")
    print(format_lineage(list_ancestry(pinned)))


def _print_models(tracking: TrackingStore) -> None:
    import polars as pl

    from ocplatform.tracking.lineage import get_origin
    from ocplatform.tracking.registry import list_current_models, list_models

    origins = [get_origin(model) for model in list_models(tracking)]
    if not origins:
        typer.echo(f"No model is registered in {tracking}. Check --lake or --tracking-uri.", err=True)
        return
    current_models = list_current_models(tracking)
    rows = [
        {
            "model": origin.model.uri,
            "current": origin.model in current_models,
            "stage": origin.stage,
            "trained_at_utc": f"{origin.trained_at:%Y-%m-%d %H:%M}",
            "parent": origin.parent.uri if origin.parent else "",
            "inputs": ", ".join(source.name for source in origin.inputs),
        }
        for origin in origins
    ]
    print_table([pl.DataFrame(rows)], allow_vertical=False)


def report(
    out: Annotated[Path, typer.Option(help="The .html file to write.")] = Path("report.html"),
    lake: LakeUri = DEFAULT_LAKE,
    tracking_uri: TrackingUri = None,
) -> None:
    """Write a self-contained HTML report of a lake's tables and models.

    Example: ocnet report --out report.html
    """
    from ocnet.io.output import write_output_file
    from ocplatform.lake.store import Lake
    from ocplatform.report.page import render_page
    from ocplatform.tracking.store import TrackingStore

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must end with .html; got {out.name}.")
    opened_lake = Lake.open(lake)
    with write_output_file(out) as temporary_path:
        temporary_path.write_text(
            render_page(opened_lake, TrackingStore.from_lake(opened_lake.uri, tracking_uri)), encoding="utf-8"
        )
    typer.echo(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB).", err=True)
