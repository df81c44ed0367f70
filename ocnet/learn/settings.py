"""The settings of fine-tuning. This module imports no torch, so that job files are validated quickly."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from ocnet.errors import InputError
from ocnet.learn.features.spec import FeatureLevel
from ocnet.model.config import Preset, TrainSettings

SplitStrategy = Literal["molecule", "scaffold", "row"]

# Increment this when a rule that resolves an unset `inputs`, `epochs` or `members` changes.
DEFAULTS_VERSION = 1


@dataclass(frozen=True)
class DataSettings:
    """Which columns of a table to learn from, and how to featurize and split its rows."""

    targets: tuple[str, ...]
    features: tuple[str, ...] = ()  # numeric columns of the table, used as additional inputs
    split: SplitStrategy = "molecule"
    split_column: str | None = None  # holds train, valid or test
    solvent: str | None = None  # of all rows; overrides a solvent column
    inputs: FeatureLevel | None = None  # None: resolved from the number of distinct structures
    seed: int = 0
    source: str | None = None  # the origin and level of theory of the values; None: the table's name
    caveat: str = ""  # added to the note of every prediction
    group_column: str | None = None  # rows with one value, such as a DOI, stay on one side of the split
    weight_column: str | None = None  # non-negative sample weights

    def __post_init__(self) -> None:
        if not self.targets:
            raise InputError("`targets` must name at least one column.")
        if self.group_column and self.split != "molecule":
            raise InputError(f"Give either `group_column` ({self.group_column}) or `split` ({self.split}).")
        for name, value, choices in (
            ("split", self.split, get_args(SplitStrategy)),
            ("inputs", self.inputs, (*get_args(FeatureLevel), None)),
        ):
            if value not in choices:
                raise InputError(f"`{name}` must be one of {', '.join(filter(None, choices))}; got {value!r}.")


@dataclass(frozen=True)
class FinetuneSettings:
    """Training hyperparameters. `resolve_finetune_settings` derives unset `epochs` and `members` from the data."""

    preset: Preset | None = None  # the architecture of a network that has no parent
    epochs: int | None = None
    members: int | None = None  # the ensemble size; rounded up to a multiple of the fold count
    learning_rate: float = 1e-3
    batch_size: int = 32
    weight_decay: float = 0.01
    warmup: float = 0.05
    drop_computed: float = 0.3  # the fraction of samples whose computed inputs are masked, to train graph-only mode
    seed: int = 0

    def __post_init__(self) -> None:
        self.to_train_settings(1 if self.epochs is None else self.epochs, member=0)  # Validates the shared fields.
        if self.preset not in (*get_args(Preset), None):
            raise InputError(f"`preset` must be one of {', '.join(get_args(Preset))}; got {self.preset!r}.")
        if self.members is not None and self.members < 1:
            raise InputError(f"`members` must be at least 1; got {self.members}.")
        if not 0 <= self.drop_computed < 1:
            raise InputError(f"`drop_computed` must be at least 0 and below 1; got {self.drop_computed}.")

    def to_train_settings(self, epochs: int, member: int) -> TrainSettings:
        """Return the training loop's settings for ensemble index `member`, which trains for `epochs`."""
        return TrainSettings(
            epochs=epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            warmup=self.warmup,
            weight_decay=self.weight_decay,
            seed=1000 * self.seed + member,
        )


def serialize_data_settings(data: DataSettings) -> dict[str, Any]:
    """Return `data` under its stored keys, which enter run fingerprints. Newer keys appear only if set."""
    newer_keys = {"group_column": data.group_column, "weight_column": data.weight_column}
    return {
        "targets": data.targets,
        "features": data.features,
        "split": data.split,
        "split_column": data.split_column,
        "solvent": data.solvent,
        "inputs": data.inputs,
        "seed": data.seed,
        "source": data.source,
        "caveat": data.caveat,
    } | {key: value for key, value in newer_keys.items() if value is not None}


def serialize_finetune_settings(settings: FinetuneSettings) -> dict[str, Any]:
    """Return `settings` under its stored keys, which enter run fingerprints."""
    return {
        "preset": settings.preset,
        "epochs": settings.epochs,
        "members": settings.members,
        "learning_rate": settings.learning_rate,
        "batch_size": settings.batch_size,
        "weight_decay": settings.weight_decay,
        "warmup": settings.warmup,
        "drop_computed": settings.drop_computed,
        "seed": settings.seed,
    }
