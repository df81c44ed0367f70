"""The type of a job key that names a model: a shipped model, a `models:` URI, or a directory."""

from typing import Annotated

from pydantic import AfterValidator, TypeAdapter, ValidationInfo

from ocnet.learn.shipped import SHIPPED_MODEL_NAMES
from ocplatform.jobs.stage import JobPath


def _resolve_model_directory(name: str, info: ValidationInfo) -> str:
    if name in SHIPPED_MODEL_NAMES or name.startswith("models:"):
        return name
    return str(TypeAdapter(JobPath).validate_python(name, context=info.context))


ModelName = Annotated[str, AfterValidator(_resolve_model_directory)]
