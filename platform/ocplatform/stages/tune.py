"""Stage `tune`: the `finetune` stage with the best settings of a sweep."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, override

from pydantic import PositiveInt, model_validator

from ocnet.errors import InputError
from ocnet.learn.settings import FinetuneSettings
from ocplatform.stages.finetune import FinetuneStage
from ocplatform.tracking.runs import TrackedRun
from ocplatform.training.finetuning import FinetuneRequest, SettingsSearch
from ocplatform.training.tuning.space import DEFAULT_SPACE, SearchSpace, serialize_space

if TYPE_CHECKING:
    from ocnet.workflows.finetune import FinetuneInputs
    from ocplatform.jobs.context import StepContext


class TuneStage(FinetuneStage):
    """Runs `trials` trials over `space`, each with the step's `resources`, and trains the ensemble with the best."""

    stage_name = "tune"

    trials: PositiveInt = 16
    space: SearchSpace = DEFAULT_SPACE

    @model_validator(mode="after")
    def _validate_presets(self) -> Self:
        presets = self.space.get("preset", [])
        if presets and (self.parent_reference or "paper" in [*presets, self.settings.preset]):
            raise InputError("searching `preset` needs `from: null`, and excludes `paper`, whose inputs differ")
        return self

    @property
    @override
    def search_settings(self) -> dict[str, Any]:
        return {"trials": self.trials, "space": serialize_space(self.space)}

    @override
    def create_search(self, request: FinetuneRequest, context: StepContext) -> SettingsSearch:
        # Imported here, so that validating a job file loads neither Ray nor torch.
        from ocplatform.training.tuning.sweep import Sweep, run_sweep

        sweep_id = replace(request, search_settings=self.search_settings | {"trials": None}).unresolved_plan.fingerprint
        resources = context.pool.resolve_resources(self.resources)

        def find_best_settings(run: TrackedRun, inputs: FinetuneInputs, settings: FinetuneSettings) -> FinetuneSettings:
            sweep = Sweep(sweep_id, self.space, self.trials, settings)
            best_values = run_sweep(sweep, run, inputs.dataset, inputs.parents, resources, context.progress.set_counts)
            return replace(settings, **best_values)

        return find_best_settings
