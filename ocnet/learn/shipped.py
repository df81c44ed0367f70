"""The models that ship with OCNet, and model lookup by name or path."""

from importlib.metadata import entry_points
from pathlib import Path

from ocnet.errors import InputError

SHIPPED_MODEL_NAMES = ("electronic", "optical", "pce", "coupling", "encoder")
DEFAULT_MODELS = ("electronic", "optical")
DEFAULT_PARENT = "encoder"
WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")


def resolve_model_path(model: str | Path) -> Path:
    """Return the absolute path of `model`: a shipped name, a directory, a `models:/` URI or a Uni-Mol checkpoint.

    `optical` always means the shipped model, and `./optical` always the directory.

    Raises:
        InputError: `model` is none of these.
    """
    if isinstance(model, str) and model.startswith("models:"):
        # The registry belongs to the platform, which this library does not import.
        return Path(entry_points(group="ocnet.model_locators")["models"].load()(model))
    path = WEIGHTS_DIRECTORY / model if model in SHIPPED_MODEL_NAMES else Path(model).absolute()
    if (path / "model.json").is_file() or (path.suffix in (".pt", ".pth", ".ckpt") and path.is_file()):
        return path
    raise InputError(
        f"There is no model {str(model)!r}. Give a model directory, or one of {', '.join(SHIPPED_MODEL_NAMES)}."
    )


def get_model_name(model: str | Path) -> str:
    """Return the last component of the name, path or URI `model`."""
    return Path(model).absolute().name
