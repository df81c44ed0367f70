"""A model's `card.json`. Reading it needs no torch, so featurization can start while torch loads."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ocnet.errors import InputError
from ocnet.learn.features.spec import SOLVENT_FEATURES, FeatureSpec
from ocnet.learn.targets import Target, deserialize_target, serialize_target

# Format 2 adds components and polymer features. A model without them is written in format 1.
FORMAT_VERSIONS = (1, 2)
METADATA_FILE_NAME = "card.json"
# The columns of a prediction table other than the targets.
_RESERVED_NAME = re.compile(r"status|note|method|solvent|domain_reason|(standard_smiles|in_domain|similarity)(_.+)?")


@dataclass(frozen=True)
class Component:
    """A molecule of a row other than the first and the solvent, such as an acceptor or a host."""

    name: str  # such as `acceptor`
    header: str  # of its column in the training table
    assumed_smiles: str  # for rows without one: the most frequent in training


@dataclass(frozen=True)
class ModelMetadata:
    """What a model predicts, and from which inputs."""

    feature_spec: FeatureSpec
    targets: tuple[Target, ...]
    assumed_solvent: str | None = None  # for rows without a solvent; None if the model has no solvent input
    columns: tuple[str, ...] = ()  # the user's feature columns
    source: str = ""  # the origin and level of theory of the training values
    caveat: str = ""  # added to the note of every prediction
    smiles_column: str | None = None  # the header of the first molecule, if there are `components`
    components: tuple[Component, ...] = ()
    has_polymer_features: bool = False  # one flag for each molecule of a row; set if a training row was a polymer

    @property
    def reads_repeat_units(self) -> bool:
        """Whether a polymer is input as its capped repeat unit, and not extrapolated over oligomers."""
        return self.has_polymer_features or bool(self.components)

    @property
    def target_names(self) -> tuple[str, ...]:
        return tuple(target.name for target in self.targets)

    @property
    def extra_feature_names(self) -> tuple[str, ...]:
        """The names of the features that follow those of `feature_spec`."""
        prefixes = [f"{component.name} " for component in self.components]
        return (
            *(prefix + name for prefix in prefixes for name in self.feature_spec.columns.features),
            *(f"{prefix}is_polymer" for prefix in ("", *prefixes) if self.has_polymer_features),
            *(SOLVENT_FEATURES if self.assumed_solvent else ()),
            *(f"column {name}" for name in self.columns),
        )


def get_target_columns(name: str) -> tuple[str, str, str]:
    """Return the result columns of the target `name`: its value and the two ends of its interval."""
    return name, f"{name}_lo", f"{name}_hi"


def has_column_conflict(target_name: str, used_columns: Collection[str]) -> bool:
    """Return whether a result column of `target_name` is reserved or among `used_columns`."""
    is_reserved = bool(_RESERVED_NAME.fullmatch(target_name))
    return is_reserved or any(column in used_columns for column in get_target_columns(target_name))


def serialize_format_2_fields(metadata: ModelMetadata) -> dict[str, Any]:
    """Return the fields of `metadata` that format 1 lacks under their stored keys, or nothing if none is set."""
    if not metadata.reads_repeat_units:
        return {}
    return {
        "smiles_column": metadata.smiles_column,
        "components": [
            {"name": component.name, "header": component.header, "assumed_smiles": component.assumed_smiles}
            for component in metadata.components
        ],
        "polymer_features": metadata.has_polymer_features,
    }


def save_metadata(metadata: ModelMetadata, directory: Path) -> None:
    """Write `metadata` to `card.json` in `directory`."""
    additions = serialize_format_2_fields(metadata)
    stored = {
        "format_version": 2 if additions else 1,
        "recipe": metadata.feature_spec.name,
        "targets": [serialize_target(target) for target in metadata.targets],
        "assumed_solvent": metadata.assumed_solvent,
        "columns": metadata.columns,
        "source": metadata.source,
        "caveat": metadata.caveat,
    } | additions
    (directory / METADATA_FILE_NAME).write_text(json.dumps(stored, indent=1) + "\n")


def find_metadata(model_path: Path) -> ModelMetadata | None:
    """Return the metadata of the model at `model_path`, or None for an encoder, which has no `card.json`.

    Raises:
        InputError: The file is malformed or has another format version.
    """
    path = model_path / METADATA_FILE_NAME
    if not path.is_file():
        return None
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored["format_version"]) not in FORMAT_VERSIONS:
            raise ValueError(f"it has format {version}, and this OCNet reads up to format {FORMAT_VERSIONS[-1]}")
        return ModelMetadata(
            feature_spec=FeatureSpec.from_name(stored["recipe"]),
            targets=tuple(map(deserialize_target, stored["targets"])),
            assumed_solvent=stored["assumed_solvent"],
            columns=tuple(stored["columns"]),
            source=stored["source"],
            caveat=stored["caveat"],
            smiles_column=stored.get("smiles_column"),
            components=tuple(
                Component(item["name"], item["header"], item["assumed_smiles"]) for item in stored.get("components", ())
            ),
            has_polymer_features=stored.get("polymer_features", False),
        )
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{model_path} is not a usable OCNet model: {error}") from error


def read_metadata(model_path: Path) -> ModelMetadata:
    """Return the metadata of the model at `model_path`.

    Raises:
        InputError: The model is an encoder without targets, or its `card.json` is malformed.
    """
    if metadata := find_metadata(model_path):
        return metadata
    raise InputError(f"{model_path.name} is an encoder without targets. Use it to embed, or as a fine-tuning parent.")
