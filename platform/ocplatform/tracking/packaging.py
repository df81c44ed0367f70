"""The MLflow model format of a checkpoint: its data files, a loader name, a signature and a requirement."""

import hashlib
import json
import shutil
import tempfile
import warnings
from importlib.metadata import distribution
from pathlib import Path
from typing import TYPE_CHECKING

from ocnet.learn.metadata import find_metadata
from ocplatform.tracking.store import redact_credentials

if TYPE_CHECKING:
    from mlflow.models import ModelSignature

# Both are stored in every registered model.
CHECKPOINT_ARTIFACT = "model/data/checkpoint"
_LOADER_MODULE = "ocplatform.training.pyfunc"


def save_mlflow_model(checkpoint: Path, output_directory: Path) -> None:
    """Write the model directory `checkpoint` to `output_directory` as an MLflow model, with no pickle and no code."""
    from mlflow import pyfunc

    with tempfile.TemporaryDirectory() as temporary_directory, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*An input example was not provided")  # MLflow would run the model on it.
        data_directory = Path(temporary_directory, "checkpoint")
        data_directory.mkdir()
        for path in list_model_files(checkpoint):
            shutil.copy(path, data_directory)
        pyfunc.save_model(
            output_directory,
            loader_module=_LOADER_MODULE,
            data_path=data_directory,
            signature=_build_signature(checkpoint),
            pip_requirements=[build_requirement(distribution("ocnet").read_text("direct_url.json"))],
        )


def build_requirement(direct_url_json: str | None) -> str:
    """Return the pip requirement that installs OCNet from where the running installation came.

    Args:
        direct_url_json: The installation's `direct_url.json` (PEP 610), or None if it came from a package index.
            The name `ocnet` on the public index is not this project's, so a bare name is correct only in that case.
    """
    if direct_url_json is None:
        return f"ocnet=={distribution('ocnet').version}"
    origin = json.loads(direct_url_json)
    url = redact_credentials(origin["url"])
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    return f"ocnet @ {url}"


def compute_digest(path: Path) -> str:
    """Return 32 hexadecimal digits that identify the contents of `path`, a file or a model directory."""
    digest = hashlib.sha256()
    for file_path in list_model_files(path) if path.is_dir() else [path]:
        with file_path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def _build_signature(checkpoint: Path) -> ModelSignature:
    """Return the output schema. An input schema would make MLflow reject a list of SMILES and drop other columns."""
    from mlflow.models import ModelSignature
    from mlflow.types.schema import Array, ColSpec, DataType, Schema

    if metadata := find_metadata(checkpoint):
        names = [f"{name}{suffix}" for name in metadata.target_names for suffix in ("", "_lo", "_hi")]
        columns = [ColSpec(DataType.double, name, required=False) for name in names]
        columns.append(ColSpec(DataType.boolean, "in_domain", required=False))
    else:
        columns = [ColSpec(Array(DataType.float), "embedding", required=False)]
    return ModelSignature(outputs=Schema([*columns, ColSpec(DataType.string, "status")]))


def list_model_files(checkpoint: Path) -> list[Path]:
    """Return the model's own files in the directory `checkpoint`, without plots or tables that a user added."""
    return sorted(path for path in checkpoint.iterdir() if path.suffix in (".json", ".npz", ".safetensors"))
