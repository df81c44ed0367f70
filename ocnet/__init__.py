"""OCNet predicts how organic electronic materials behave. Each file command is one function here.

>>> import ocnet
>>> ocnet.label("c1ccc2ccccc2c1", level="fast")["gap_ev"]
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ocnet.errors import InputError

if TYPE_CHECKING:
    from ocnet.workflows.couple import couple
    from ocnet.workflows.design import design_molecules
    from ocnet.workflows.embed import embed
    from ocnet.workflows.evaluate import evaluate
    from ocnet.workflows.film import make_films
    from ocnet.workflows.finetune import finetune
    from ocnet.workflows.generate import generate
    from ocnet.workflows.label import label
    from ocnet.workflows.mobility import mobility
    from ocnet.workflows.predict import load_model, predict

__all__ = [
    "InputError",
    "couple",
    "design_molecules",
    "embed",
    "evaluate",
    "finetune",
    "generate",
    "label",
    "load_model",
    "make_films",
    "mobility",
    "predict",
]
# The functions that are not named after their modules. `ocnet.design` and `ocnet.film` are packages.
_MODULE_NAMES = {"design_molecules": "design", "load_model": "predict", "make_films": "film"}


def __getattr__(name: str) -> Any:
    """Import the workflow `name` on first use, so that `ocnet.model` loads without the chemistry stack."""
    if name == "__version__":
        from importlib.metadata import version  # Imported lazily: it would dominate the time of `import ocnet`.

        return version("ocnet")
    if name not in __all__:
        raise AttributeError(f"module 'ocnet' has no attribute {name!r}")
    return getattr(import_module(f"ocnet.workflows.{_MODULE_NAMES.get(name, name)}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "__version__"})
