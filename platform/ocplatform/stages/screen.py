"""Stage `screen`: a model's predictions for each molecule.

Imports inside functions keep torch and RDKit out of the driver until they are needed.
"""

from functools import cache
from typing import TYPE_CHECKING, Self, override

from pydantic import PrivateAttr, field_validator

from ocnet.errors import Failure, InputError, ItemError
from ocnet.learn.shipped import resolve_model_path
from ocplatform.jobs.model_name import ModelName
from ocplatform.jobs.stage import MapStage, OutputEstimate, TimeoutSeconds
from ocplatform.lake.schema import Row, Rows
from ocplatform.lake.tables.molecules import MOLECULES
from ocplatform.lake.tables.predictions import PREDICTIONS
from ocplatform.stages.registering import find_registering_step
from ocplatform.tracking.registry import PinnedModel, resolve_model

if TYPE_CHECKING:
    from ocnet.learn.prediction.predictor import Predictor
    from ocnet.learn.prediction.request import PredictionRequest
    from ocplatform.jobs.context import StepContext


class ScreenStage(MapStage):
    """Predicts every target of `model` for each selected molecule.

    Attributes:
        model: A shipped model's name, a `models:` URI or a model directory.
        fast: Whether to predict from the molecular graph alone, without a conformer or a tight-binding calculation.
        solvent: Default: the solvent that the model assumes.
    """

    stage_name = "screen"
    output_tables = (PREDICTIONS,)
    input_table = MOLECULES
    identity_columns = ("molecule_id",)
    batch_size = 256

    model: ModelName
    fast: bool = False
    solvent: str | None = None
    time_limit_s: TimeoutSeconds = 600

    _pinned_model: PinnedModel = PrivateAttr()
    _columns_by_property: dict[str, str] = PrivateAttr()  # The columns of the prediction table.
    _uses_xtb: bool = PrivateAttr(False)

    @field_validator("solvent")
    @classmethod
    def _normalize_solvent(cls, solvent: str | None) -> str | None:
        from ocnet.chem.solvents import get_solvent_name
        from ocnet.learn.features.conditions import validate_solvent

        return solvent and get_solvent_name(validate_solvent(solvent))

    @property
    def uses_tracking(self) -> bool:  # type: ignore[override]
        return self.model.startswith("models:")

    @property
    def property_names(self) -> tuple[str, ...]:
        """The properties that the model predicts. Available after `prepare`."""
        return tuple(self._columns_by_property)

    @override
    def validate_inputs(self) -> None:
        if not self.uses_tracking:
            self._build_request(self.model)

    @override
    def validate_in_job(self, context: StepContext) -> None:
        if self.uses_tracking and not find_registering_step(self.model, context):
            self.prepare(context)

    @override
    def prepare(self, context: StepContext) -> Self:
        prepared = self.model_copy()
        prepared._pinned_model = resolve_model(self.model, context.tracking)
        request = self._build_request(prepared._pinned_model.get_location())
        prepared._columns_by_property = {name: column for (_, name), column in request.target_column_names.items()}
        prepared._uses_xtb = not self.fast and request.metadata_by_model[self.model].feature_spec.inputs == "xtb"
        return prepared

    def _build_request(self, location: str) -> PredictionRequest:
        """Return the request for the model at `location`, or raise `InputError` if it cannot run here."""
        from ocnet.learn.metadata import read_metadata
        from ocnet.learn.prediction.request import PredictionRequest

        metadata = read_metadata(resolve_model_path(location))
        if metadata.feature_spec.kind != "molecule" or metadata.columns:
            raise InputError(
                f"The model {self.model} needs dimers or feature columns, but `screen` has only molecules."
            )
        return PredictionRequest.from_models({self.model: metadata}, self.solvent, self.fast)

    @property
    @override
    def algorithm_version(self) -> int:
        """Version 2 changed the predictions that use a tight-binding calculation, such as those of metal complexes."""
        return 2 if self._uses_xtb else 1

    @property
    @override
    def default_core_seconds(self) -> float:
        return 0.005 if self.fast else 0.2

    @property
    @override
    def method(self) -> str:
        conditions = [*(["fast"] if self.fast else []), *([f"in {self.solvent}"] if self.solvent else [])]
        return ", ".join([f"{self._pinned_model.uri} ({self._pinned_model.digest[:12]})", *conditions])

    @property
    @override
    def default_output_estimate(self) -> OutputEstimate:
        return OutputEstimate(rows_per_unit=4, bytes_per_row=40)

    @override
    def build_units_sql(self) -> str:
        return "SELECT molecule_id, smiles FROM selected"

    @override
    def compute(self, unit: Row) -> Rows:
        [outcome] = self.compute_batch([unit])
        if isinstance(outcome, Failure):
            raise ItemError.from_failure(outcome)
        return outcome

    @override
    def compute_batch(self, units: list[Row]) -> list[Rows | Failure]:
        from ocnet.workflows.predict import predict_in_process

        predictors = {self.model: _load_predictor(self._pinned_model, self.device)}
        results = predict_in_process([unit["smiles"] for unit in units], predictors, self.solvent, self.fast)
        return [
            outcome if isinstance(outcome, Failure) else self._build_rows(unit["molecule_id"], outcome)
            for unit, outcome in zip(units, results.iter_outcomes(), strict=True)
        ]

    def _build_rows(self, molecule_id: str, result: Row) -> Rows:
        common_columns = {
            "molecule_id": molecule_id,
            "model": self._pinned_model.uri,
            "solvent": result.get("solvent"),
            "in_domain": result["in_domain"],
            "similarity": result["similarity"],
        }
        return {
            PREDICTIONS: [
                common_columns
                | {
                    "property": name,
                    "value": result[column],
                    "lo": result[f"{column}_lo"],
                    "hi": result[f"{column}_hi"],
                }
                for name, column in self._columns_by_property.items()
                if result[column] is not None
            ]
        }


@cache
def _load_predictor(model: PinnedModel, device: str) -> Predictor:
    from ocnet.learn.prediction.predictor import load_predictor
    from ocnet.model.device import resolve_device

    try:
        torch_device = resolve_device(device)
    except InputError as error:  # The molecules are not at fault, so they must stay pending.
        raise ItemError("infrastructure", str(error)) from None
    return load_predictor(model.get_location(), torch_device)
