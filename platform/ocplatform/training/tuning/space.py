"""A search space over the fine-tuning settings, as given in a job file or with `--space`."""

from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from ocnet.learn.settings import FinetuneSettings

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

# A trial trains one member, and selecting a seed would only fit the validation noise.
_SEARCHABLE_SETTINGS = [field.name for field in fields(FinetuneSettings) if field.name not in ("members", "seed")]


class Range(BaseModel):
    """A closed interval, of integers if its setting is an integer."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    min: int | float
    max: int | float
    log: bool = False

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.min >= self.max:
            raise ValueError(f"`min` must be below `max`; got {self.min} and {self.max}")
        if self.log and self.min <= 0:
            raise ValueError(f"`min` must be above 0 if `log` is true; got {self.min}")
        return self


type Dimension = Range | list[Any]


def _validate_space(space: dict[str, Dimension]) -> dict[str, Dimension]:
    """Return `space` with each bound and choice converted to its setting's type, so that no trial fails on one."""
    validated: dict[str, Dimension] = {}
    for name, dimension in space.items():
        if name not in _SEARCHABLE_SETTINGS:
            raise ValueError(f"{name!r} cannot be searched; the searchable keys are {', '.join(_SEARCHABLE_SETTINGS)}")
        if isinstance(dimension, Range):
            minimum, maximum = _validate_value(name, dimension.min), _validate_value(name, dimension.max)
            validated[name] = Range(min=minimum, max=maximum, log=dimension.log)
        else:
            validated[name] = list(dict.fromkeys(_validate_value(name, choice) for choice in dimension))
    return validated


def _validate_value(name: str, value: Any) -> Any:
    try:
        return getattr(TypeAdapter(FinetuneSettings).validate_python({name: value}), name)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ValueError(f"{name} cannot be {value!r}: {reason}") from None


_TaggedDimension = Annotated[
    Annotated[Range, Tag("range")] | Annotated[list[Any], Field(min_length=1), Tag("choices")],
    Discriminator(lambda value: "choices" if type(value) is list else "range"),
]
SearchSpace = Annotated[dict[str, _TaggedDimension], Field(min_length=1), AfterValidator(_validate_space)]

DEFAULT_SPACE: SearchSpace = {
    "learning_rate": Range(min=3e-4, max=6e-3, log=True),
    "batch_size": [16, 32, 64],
    "weight_decay": Range(min=1e-3, max=0.3, log=True),
    "warmup": Range(min=0.02, max=0.2),
}


def serialize_space(space: SearchSpace) -> dict[str, Any]:
    """Return `space` as the JSON values that are stored in run fingerprints."""
    return {
        name: {"min": values.min, "max": values.max, "log": values.log} if isinstance(values, Range) else values
        for name, values in space.items()
    }


def build_distributions(space: SearchSpace) -> dict[str, BaseDistribution]:
    """Return the Optuna distribution of each setting in `space`."""
    # Imported here, so that validating a job file does not load Optuna.
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    def build_distribution(dimension: Dimension) -> BaseDistribution:
        if not isinstance(dimension, Range):
            return CategoricalDistribution(dimension)
        if isinstance(dimension.min, int):
            return IntDistribution(dimension.min, int(dimension.max), dimension.log)
        return FloatDistribution(dimension.min, dimension.max, dimension.log)

    return {name: build_distribution(dimension) for name, dimension in space.items()}


def select_settings_in_space(space: SearchSpace, settings: FinetuneSettings) -> dict[str, Any]:
    """Return the values of `settings` that lie inside `space`, by name."""
    values = {name: getattr(settings, name) for name in space}
    return {name: value for name, value in values.items() if _contains_value(space[name], value)}


def _contains_value(dimension: Dimension, value: Any) -> bool:
    if isinstance(dimension, Range):
        return value is not None and dimension.min <= value <= dimension.max
    return value in dimension
