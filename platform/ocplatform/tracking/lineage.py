"""The inputs and ancestors of a registered model, read from MLflow."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ocplatform.tracking.registry import PinnedModel, find_models
from ocplatform.tracking.runs import JOB_FILE, FileInput, TableInput, TrackedRun
from ocplatform.tracking.store import TrackingStore

if TYPE_CHECKING:
    from mlflow.entities import Run


@dataclass(frozen=True)
class ModelOrigin:
    """The run that trained a registered model."""

    model: PinnedModel
    stage: str
    trained_at: datetime
    code_version: str
    settings: dict[str, str]
    best_trial_settings: dict[str, object]  # of a sweep; they override `settings`
    metrics: dict[str, float]
    inputs: list[TableInput | FileInput]
    parent: PinnedModel | None  # has no `tracking` if it is not registered in this store
    job_file: str | None  # the path or URI of the run's copy
    device: str | None = None  # None if the run did not record it


def get_origin(model: PinnedModel) -> ModelOrigin:
    """Return the origin of the registered `model`."""
    tracking = model.tracking
    assert tracking and model.run_id
    run = tracking.client.get_run(model.run_id)
    tags = run.data.tags
    parent = None
    if "ocnet.parent" in tags:
        parent = find_registered_model(PinnedModel(tags["ocnet.parent"], tags["ocnet.parent_digest"]), tracking)
    return ModelOrigin(
        model=model,
        stage=tags["ocnet.stage"],
        trained_at=datetime.fromtimestamp(run.info.start_time / 1000, UTC),
        code_version=tags["ocnet.code"],
        settings=dict(sorted(run.data.params.items())),
        best_trial_settings=json.loads(tags.get("ocnet.choice", "{}")),
        metrics=dict(sorted(run.data.metrics.items())),
        inputs=_read_inputs(run, tracking),
        parent=parent,
        job_file=TrackedRun(tracking, model.run_id).find_artifact(JOB_FILE),
        device=tags.get("ocnet.device"),
    )


def find_registered_model(model: PinnedModel, tracking: TrackingStore) -> PinnedModel:
    """Return the version in `tracking` that has the weights of `model`, or `model` itself if there is none."""
    if model.tracking:
        return model
    matches = find_models(tracking, "digest", model.digest)
    return next((match for match in matches if match.uri == model.uri), matches[0] if matches else model)


def list_ancestry(model: PinnedModel) -> list[ModelOrigin]:
    """Return the origins of the registered `model` and of its registered ancestors, child first."""
    origins = [get_origin(model)]
    while (parent := origins[-1].parent) and parent.tracking and all(parent != origin.model for origin in origins):
        origins.append(get_origin(parent))
    return origins


def _read_inputs(run: Run, tracking: TrackingStore) -> list[TableInput | FileInput]:
    inputs: set[TableInput | FileInput] = set()
    for dataset in (dataset_input.dataset for dataset_input in run.inputs.dataset_inputs):
        source = json.loads(dataset.source)
        if dataset.source_type == "delta_table":
            # A store inside a lake records only that lake's tables, and they move with it.
            uri = source["path"] if tracking.uri else f"{tracking.lake_uri}/{dataset.name}"
            inputs.add(TableInput(dataset.name, uri, source["delta_table_version"]))
        else:
            inputs.add(FileInput(dataset.name, source["uri"], dataset.digest))
    return sorted(inputs, key=lambda source: (source.name, str(source.version)))
