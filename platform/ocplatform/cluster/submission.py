"""Support for `ray job submit`, which runs a job in an uploaded directory that Ray later deletes."""

import os
import sys
from pathlib import Path

import ocnet
import ocplatform
from ocnet.errors import InputError

_PLATFORM_DIRECTORY = "platform"


def is_submitted() -> bool:
    """Return whether this process belongs to a submitted Ray job."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def validate_persistent_lake_uri(lake_uri: str) -> None:
    """Raise `InputError` if this is a submitted job and `lake_uri` is relative to its temporary directory."""
    if is_submitted() and "://" not in lake_uri and not Path(lake_uri).expanduser().is_absolute():
        raise InputError(
            f"A submitted job runs in a directory that Ray deletes, and the lake {lake_uri} would be inside it. "
            "The lake must be an absolute path that all nodes share, or an s3:// URI."
        )


def use_uploaded_code() -> None:
    """Restart this process, if necessary, so that `ocplatform` comes from the same uploaded checkout as `ocnet`."""
    directory = _find_uploaded_platform()
    if directory and Path(ocplatform.__file__).resolve().parents[1] != directory:
        search_path = os.pathsep.join([str(directory), os.environ["PYTHONPATH"]])
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONPATH": search_path})


def get_worker_environment() -> dict[str, str]:
    """Return the variables that make workers import `ocplatform` from their own node's copy of the upload."""
    return {"PYTHONPATH": _PLATFORM_DIRECTORY} if _find_uploaded_platform() else {}


def _find_uploaded_platform() -> Path | None:
    directory = Path(ocnet.__file__).resolve().parents[1] / _PLATFORM_DIRECTORY
    is_uploaded = is_submitted() and directory.parent == Path.cwd() and (directory / "ocplatform").is_dir()
    return directory if is_uploaded else None
