"""The models to run on a table, validated against each other and against the options."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from ocnet.errors import InputError
from ocnet.learn.features.conditions import validate_solvent
from ocnet.learn.features.entries import PolymerMode
from ocnet.learn.features.spec import GRAPH_ONLY_SPEC, FeatureSpec
from ocnet.learn.metadata import Component, ModelMetadata, get_target_columns, has_column_conflict


@dataclass(frozen=True)
class PredictionRequest:
    """The models, and the inputs and result columns that follow from them."""

    metadata_by_model: Mapping[str, ModelMetadata]  # each with the feature spec to use for this request
    solvent: str | None  # of all rows

    @classmethod
    def from_models(cls, metadata_by_model: Mapping[str, ModelMetadata], solvent: str | None, graph_only: bool) -> Self:
        """Request the models in `metadata_by_model`, with one `solvent` if given, and graph inputs if `graph_only`.

        Raises:
            InputError: There is no model, the models are of different kinds, or they cannot use an option.
        """
        if not metadata_by_model:
            raise InputError("`models` must name at least one model.")
        if len({metadata.feature_spec.kind for metadata in metadata_by_model.values()}) > 1:
            raise InputError("`models` mixes molecule and dimer models, which read different files. Run them apart.")
        if graph_only:
            for name, metadata in metadata_by_model.items():
                if metadata.feature_spec.needs_positions:
                    raise InputError(f"{name} needs atom positions, so it cannot be used with `fast`.")
            metadata_by_model = {
                name: replace(metadata, feature_spec=GRAPH_ONLY_SPEC) for name, metadata in metadata_by_model.items()
            }
        request = cls(metadata_by_model, validate_solvent(solvent) if solvent else None)
        if solvent and not request.uses_solvent:
            names = ", ".join(metadata_by_model)
            raise InputError(f"{names} was trained without solvents, so `solvent` {solvent!r} would have no effect.")
        return request

    @property
    def feature_specs(self) -> list[FeatureSpec]:
        return list(dict.fromkeys(metadata.feature_spec for metadata in self.metadata_by_model.values()))

    @property
    def columns(self) -> list[str]:
        """The user's feature columns that any of the models reads."""
        return list(dict.fromkeys(name for metadata in self.metadata_by_model.values() for name in metadata.columns))

    @property
    def target_column_names(self) -> dict[tuple[str, str], str]:
        """The result column of each (model, target). On a conflict, the model's name is a prefix."""
        names: dict[tuple[str, str], str] = {}
        used_columns: set[str] = set()
        for model, metadata in self.metadata_by_model.items():
            for target in metadata.target_names:
                name = f"{model}_{target}" if has_column_conflict(target, used_columns) else target
                while has_column_conflict(name, used_columns):
                    name = f"predicted_{name}"
                names[model, target] = name
                used_columns.update(get_target_columns(name))
        return names

    @property
    def components(self) -> dict[str, Component]:
        """The further components that any of the models reads, by name. The first model's definition applies."""
        models = reversed(list(self.metadata_by_model.values()))
        return {component.name: component for metadata in models for component in metadata.components}

    @property
    def polymer_mode(self) -> PolymerMode:
        return (
            "unit" if all(metadata.reads_repeat_units for metadata in self.metadata_by_model.values()) else "oligomers"
        )

    @property
    def assumed_solvent(self) -> str | None:
        return next(filter(None, (metadata.assumed_solvent for metadata in self.metadata_by_model.values())), None)

    @property
    def uses_solvent(self) -> bool:
        return self.assumed_solvent is not None

    @property
    def method(self) -> str:
        return "; ".join(
            f"{name} ({metadata.feature_spec.inputs} inputs): {metadata.source}"
            for name, metadata in self.metadata_by_model.items()
        )
