"""The command `ocnet tune`."""

from pathlib import Path
from typing import Annotated

import typer

from ocnet.errors import InputError
from ocnet.learn.shipped import DEFAULT_PARENT
from ocnet.model.config import Preset
from ocplatform.cli import finetune
from ocplatform.cli.options import DEFAULT_LAKE, Device, LakeUri, RayAddress, Seed, TrackingUri
from ocplatform.cli.output import print_table
from ocplatform.cli.predict import Solvent
from ocplatform.cli.progress import report_failures


def tune(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table, as `ocnet finetune` takes it.")],
    target: finetune.Targets,
    out: finetune.ModelDirectory,
    trials: Annotated[int, typer.Option(min=1, help="Trial count. A higher count extends an earlier sweep.")] = 16,
    space: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="YAML with a list, or {min, max, log}, for each setting."),
    ] = None,
    parent: finetune.ParentModel = DEFAULT_PARENT,
    feature: finetune.FeatureColumns = None,
    split: finetune.SplitBy = "molecule",
    split_column: finetune.SplitColumn = None,
    group_column: finetune.GroupColumn = None,
    weight_column: finetune.WeightColumn = None,
    solvent: Solvent = None,
    inputs: finetune.InputLevel = None,
    preset: Annotated[Preset | None, typer.Option(help="Train new networks of this size, with no parent.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Of a complete trial. Default: as for `finetune`.")] = None,
    members: Annotated[int | None, typer.Option(help="Networks in the final ensemble; a trial trains one.")] = None,
    gpus: Annotated[
        float | None, typer.Option(min=0, help="GPUs for each trial; may be a fraction. Default: 1 with --device cuda.")
    ] = None,
    device: Device = "cpu",
    seed: Seed = 0,
    smiles_column: finetune.SmilesColumns = None,
    lake: LakeUri = DEFAULT_LAKE,
    tracking_uri: TrackingUri = None,
    address: RayAddress = None,
) -> None:
    """Search for the best settings of `finetune` with Ray Tune, and train a model with them. Resumable.

    Example: ocnet tune dyes.csv --target absorption_nm --trials 20 --out my_model
    """
    import polars as pl

    from ocnet.workflows.finetune import validate_output_directory
    from ocplatform.cli import run_display
    from ocplatform.cluster.pool import RayPool
    from ocplatform.cluster.submission import validate_persistent_lake_uri
    from ocplatform.jobs.job import Job, parse_step
    from ocplatform.jobs.runner import run_step
    from ocplatform.jobs.validation import create_validated_contexts, validate_infrastructure
    from ocplatform.jobs.yaml_loader import read_yaml
    from ocplatform.lake.schema import quote_literal
    from ocplatform.lake.store import Lake
    from ocplatform.report.lineage import format_key_values
    from ocplatform.stages.registry import STAGES
    from ocplatform.tracking.lineage import get_origin
    from ocplatform.tracking.registry import resolve_model, sanitize_model_name

    step_settings = {
        "file": file,
        "targets": target,
        "trials": trials,
        "from": parent,
        "features": feature or (),
        "split": split,
        "split_column": split_column,
        "group_column": group_column,
        "weight_column": weight_column,
        "solvent": solvent,
        "inputs": inputs,
        "seed": seed,
        "preset": preset,
        "epochs": epochs,
        "members": members,
        "smiles_column": smiles_column,
        "out": out,
        "resources": {"gpus": _resolve_gpu_count(device, gpus)},
    }
    if space:
        step_settings["space"] = read_yaml(space)
    stage = parse_step("tune", step_settings, Path("the command"), STAGES)
    validate_output_directory(out)
    validate_persistent_lake_uri(lake)

    name = sanitize_model_name(out.absolute().name)
    with RayPool(address) as pool:
        job = Job("tune", {name: stage})
        [context] = create_validated_contexts(job, [], Lake.from_location(lake), pool, tracking_uri, retry_failed=False)
        validate_infrastructure([context])
        with run_display.show_step_progress(context.progress):
            run_step(context)
    model = resolve_model(context.progress.result, context.tracking)

    failures = context.lake.query(
        f"SELECT reason FROM failures WHERE method = {quote_literal(model.uri)} AND stage = 'tune'"
    )
    report_failures(failures["reason"], "rows were left out, or lacked a value or an input")
    typer.echo(f"The best of {trials} trials had {format_key_values(get_origin(model).best_trial_settings)}.", err=True)
    print_table([pl.read_json(out / "scores.json")], allow_vertical=False)
    typer.echo(f"Wrote the model to {out}, and registered it as {model.uri}.", err=True)


def _resolve_gpu_count(device: str, gpus: float | None) -> float:
    """Return the GPUs of one trial. A positive `gpus` alone also selects CUDA."""
    if device not in ("cpu", "cuda"):
        raise InputError(
            f"--device must be cpu or cuda; got {device!r}. Ray assigns the GPUs: limit them with CUDA_VISIBLE_DEVICES."
        )
    if device == "cuda" and gpus == 0:
        raise InputError("--device cuda needs --gpus above 0; got 0.")
    return float(device == "cuda") if gpus is None else gpus
