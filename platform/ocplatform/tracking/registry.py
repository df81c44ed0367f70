"""Registration of checkpoints, and resolution of a model reference to fixed weights."""

import os
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ocnet.errors import InputError
from ocnet.learn.shipped import resolve_model_path
from ocplatform.tracking.packaging import CHECKPOINT_ARTIFACT, compute_digest, save_mlflow_model
from ocplatform.tracking.store import TrackingStore, iter_pages, suppress_mlflow_errors

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

CURRENT_ALIAS = "current"
VersionTag = Literal["fingerprint", "request_fingerprint", "digest"]
_MODEL_URI_PATTERN = re.compile(r"models:/(?P<name>[\w.-]+)(?:/(?P<version>\d+|latest)|@(?P<alias>[\w-]+))?")
_NOT_FOUND_CODES = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")  # An unknown alias gives the second.


@dataclass(frozen=True)
class PinnedModel:
    """A fixed set of weights. A registered one can be sent to a worker on any machine."""

    uri: str  # `models:/name/3`, the name of a shipped model, or an absolute path
    digest: str  # of the checkpoint's files
    tracking: TrackingStore | None = None  # None if the model is not registered
    run_id: str | None = None

    def get_location(self) -> str:
        """Return the `model` argument for `ocnet`'s functions. A model on a server is downloaded once per machine.

        Raises:
            InputError: The downloaded files do not match `digest`.
        """
        if self.tracking is None or self.run_id is None:
            return self.uri
        if artifact_directory := self.tracking.get_local_artifact_directory(self.run_id):
            return str(artifact_directory / CHECKPOINT_ARTIFACT)
        cache_root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ocnet", "models")
        cached = cache_root / self.digest
        if not cached.exists():
            cache_root.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache_root) as directory:
                downloaded = Path(self.tracking.client.download_artifacts(self.run_id, CHECKPOINT_ARTIFACT, directory))
                if compute_digest(downloaded) != self.digest:
                    raise InputError(f"The files of {self.uri} at {self.tracking} do not match its registered digest.")
                with suppress(OSError):  # Another process has filled the cache.
                    downloaded.rename(cached)
        return str(cached)


def resolve_model(reference: str, tracking: TrackingStore) -> PinnedModel:
    """Resolve a model reference to fixed weights.

    Args:
        reference: The name of a shipped model, a path, or `models:/name[@alias|/version]`.
        tracking: The store in which a `models:/` URI is looked up. Other references do not import MLflow.

    Raises:
        InputError: `reference` is malformed, or no such model exists.
    """
    if not reference.startswith("models:"):
        path = resolve_model_path(reference)
        return PinnedModel(str(path.resolve()) if Path(reference).exists() else reference, compute_digest(path))
    name, version, alias = parse_model_uri(reference)
    if tracking.exists:
        client = tracking.client
        with suppress_mlflow_errors(*_NOT_FOUND_CODES):
            if version and version.isdigit():
                return _pin_version(tracking, client.get_model_version(name, version))
            return _pin_version(tracking, client.get_model_version_by_alias(name, version or alias or CURRENT_ALIAS))
    available = ", ".join(model.uri for model in list_current_models(tracking)) or "none"
    raise InputError(
        f"{reference} is not registered in {tracking} (found: {available}). Check --lake or --tracking-uri."
    )


def parse_model_uri(uri: str) -> tuple[str, str | None, str | None]:
    """Return the name, version and alias in the `models:/` URI `uri`, or raise `InputError` if it is malformed."""
    match = _MODEL_URI_PATTERN.fullmatch(uri)
    if not match:
        raise InputError(f"{uri} is not a model URI. Write models:/NAME, models:/NAME@ALIAS or models:/NAME/3.")
    return match["name"], match["version"], match["alias"]


def locate_model(reference: str, tracking: TrackingStore) -> str:
    """Return the local directory of `reference` if it is a `models:/` URI in `tracking`, and otherwise `reference`."""
    return resolve_model(reference, tracking).get_location() if reference.startswith("models:") else reference


def locate_in_default_lake(uri: str) -> str:
    """Return the local directory of the `models:/` URI `uri`. `ocnet` calls this through an entry point.

    The store is `MLFLOW_TRACKING_URI`, or else the one in the lake `OCNET_LAKE` or `./lake`, as for the commands.
    """
    lake_uri, tracking_uri = os.environ.get("OCNET_LAKE") or "lake", os.environ.get("MLFLOW_TRACKING_URI")
    return locate_model(uri, TrackingStore.from_lake(lake_uri, tracking_uri))


def register_model(tracking: TrackingStore, run_id: str, checkpoint: Path) -> PinnedModel:
    """Log the directory `checkpoint` to run `run_id` in `tracking`, and return it as the model's current version."""
    client = tracking.client
    run = client.get_run(run_id)
    with tempfile.TemporaryDirectory() as temporary_directory:
        model_directory = Path(temporary_directory, "model")
        save_mlflow_model(checkpoint, model_directory)
        client.log_artifacts(run_id, str(model_directory), "model")
    name = run.data.tags["ocnet.model"]
    with suppress_mlflow_errors("RESOURCE_ALREADY_EXISTS"):
        client.create_registered_model(name)
    tags: dict[VersionTag, str] = {
        "fingerprint": run.data.tags["ocnet.fingerprint"],
        "request_fingerprint": run.data.tags["ocnet.request_fingerprint"],
        "digest": compute_digest(checkpoint),
    }
    model = _pin_version(tracking, client.create_model_version(name, f"{run.info.artifact_uri}/model", run_id, tags))
    set_current_alias(model)
    return model


def set_current_alias(model: PinnedModel) -> None:
    """Make `models:/NAME` and `models:/NAME@current` resolve to the registered `model`."""
    assert model.tracking
    name, version, _ = parse_model_uri(model.uri)
    model.tracking.client.set_registered_model_alias(name, CURRENT_ALIAS, version)


def find_models(tracking: TrackingStore, tag: VersionTag, value: str) -> list[PinnedModel]:
    """Return the model versions in `tracking` whose `tag` equals `value`, newest first."""
    if not tracking.exists:
        return []
    versions = tracking.client.search_model_versions(f"tags.{tag} = '{value}'", order_by=["creation_timestamp DESC"])
    return [_pin_version(tracking, version) for version in versions]


def list_models(tracking: TrackingStore) -> list[PinnedModel]:
    """Return every model version that OCNet registered in `tracking`, oldest first."""
    if not tracking.exists:
        return []
    search = partial(tracking.client.search_model_versions, "tags.digest LIKE '%'", order_by=["creation_timestamp ASC"])
    return [_pin_version(tracking, version) for version in iter_pages(search)]


def list_current_models(tracking: TrackingStore) -> list[PinnedModel]:
    """Return the current version of each model in `tracking`, oldest first."""
    if not tracking.exists:
        return []
    registered_models = iter_pages(tracking.client.search_registered_models)
    current_uris = {f"models:/{model.name}/{model.aliases.get(CURRENT_ALIAS)}" for model in registered_models}
    return [model for model in list_models(tracking) if model.uri in current_uris]


def sanitize_model_name(name: str) -> str:
    """Return `name` with the characters that a `models:/` URI cannot contain replaced by hyphens."""
    return re.sub(r"[^\w.-]+", "-", name).strip("-.") or "model"


def _pin_version(tracking: TrackingStore, version: ModelVersion) -> PinnedModel:
    uri = f"models:/{version.name}/{version.version}"
    if not re.fullmatch("[0-9a-f]{32}", version.tags.get("digest", "")):
        raise InputError(f"{uri} in {tracking} is not an OCNet model: it has no valid `digest` tag.")
    return PinnedModel(uri, version.tags["digest"], tracking, version.run_id)
