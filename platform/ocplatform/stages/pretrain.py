"""Stage `pretrain`: the paper's two pretraining phases on the `features` table, with Ray Train."""

import json
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Self, override

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from ocnet.errors import InputError
from ocnet.learn.features.spec import FeatureSpec, SampleKind, build_network_config
from ocnet.learn.metadata import find_metadata
from ocnet.model.config import PRESETS, Preset, TrainSettings
from ocplatform.jobs.model_name import ModelName
from ocplatform.lake.schema import compute_stable_id
from ocplatform.lake.tables.features import FEATURES
from ocplatform.lake.tables.molecules import MEASUREMENTS
from ocplatform.stages.registering import (
    TRAINING_DIRECTORY,
    RegisteringStage,
    list_table_inputs,
    validate_model_reference,
)
from ocplatform.tracking.registry import PinnedModel, resolve_model
from ocplatform.tracking.runs import RunPlan, find_trained_model, start_run
from ocplatform.training.selection import build_features_filter
from ocplatform.training.set_targets import SetTargets, read_set_targets

# Methods import Ray and torch themselves: validating a job file, or a step that is already trained, needs neither.
if TYPE_CHECKING:
    from ocplatform.jobs.context import StepContext
    from ocplatform.lake.sql import SqlSession
    from ocplatform.training.distributed.pretraining import PretrainingTask

PRETRAINING_VERSION = 1  # Enters the fingerprint: raise it when the algorithm changes.


class PretrainStage(RegisteringStage):
    """Trains one encoder for each of `kinds`. The first is named after the step, and a second `STEP-KIND`."""

    stage_name = "pretrain"
    input_table = FEATURES

    kinds: Annotated[tuple[SampleKind, ...], Field(min_length=1)] = ("molecule",)
    preset: Preset | None = None  # the parent's, or `small` without a parent
    parent: ModelName | None = Field(None, alias="from")
    stage_1: TrainSettings | None = TrainSettings()  # masked atoms and coordinates
    stage_2: TrainSettings | None = TrainSettings()  # tight-binding properties or couplings
    drop_positions: float = Field(0.0, ge=0, le=1)  # in phase 2, for molecules
    sets: tuple[str, ...] = ()  # ingested sets whose values are further targets of phase 2, for molecules
    workers: PositiveInt = 1
    checkpoint_every_s: NonNegativeFloat = 300

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if not self._phases:
            raise InputError("`stage_1` and `stage_2` are both null, so there is nothing to train")
        if self.preset and self.parent:
            raise InputError("give `preset` or `from`, not both: the parent determines the encoder's architecture")
        if self.sets and not (self.stage_2 and "molecule" in self.kinds):
            raise InputError("`sets` needs `stage_2`, and `molecule` among the `kinds`")
        if self.out and len(self.kinds) > 1:
            raise InputError(f"`out` holds one model, but `kinds` has {len(self.kinds)}")
        gpus = self.resources.gpus
        if gpus > 1 or (0 < gpus < 1 and self.workers > 1):
            raise InputError(
                f"`resources.gpus` is for each worker, and must be 0 or 1 with {self.workers} `workers`; got {gpus:g}. "
                "A worker uses one GPU, and NCCL cannot run two workers on the same one"
            )
        return self

    @property
    def _phases(self) -> dict[int, TrainSettings]:
        return {phase: settings for phase, settings in enumerate((self.stage_1, self.stage_2), 1) if settings}

    @property
    @override
    def min_worker_count(self) -> int:
        return self.workers

    @override
    def validate_inputs(self) -> None:
        super().validate_inputs()
        if self.out and find_metadata(self.out):
            raise InputError(f"`out` holds a fine-tuned model, which an encoder cannot replace: {self.out}.")

    @override
    def validate_in_job(self, context: StepContext) -> None:
        if self.parent:
            validate_model_reference(self.parent, context)

    @override
    def list_model_names(self, step: str) -> list[str]:
        return [step, *(f"{step}-{kind}" for kind in self.kinds[1:])]

    @override
    def train_models(self, context: StepContext) -> list[PinnedModel]:
        parent = resolve_model(self.parent, context.tracking) if self.parent else None
        with context.open_session() as session:
            plans = {kind: self._build_plan(kind, parent, session, context) for kind in self.kinds}
        models = {kind: find_trained_model(context.tracking, plan) for kind, plan in plans.items()}
        if pending_plans := {kind: plans[kind] for kind, model in models.items() if model is None}:
            run_prefix = f"{TRAINING_DIRECTORY}/{compute_stable_id(*(plan.fingerprint for plan in plans.values()))}"
            models |= self._train(pending_plans, run_prefix, context)
        return [model for model in models.values() if model]

    def _build_plan(
        self, kind: SampleKind, parent: PinnedModel | None, session: SqlSession, context: StepContext
    ) -> RunPlan:
        recipes = session.query(
            "SELECT recipe, count(*), bit_xor(md5_number(feature_id))::TEXT "
            f"FROM selected WHERE {build_features_filter('selected', kind)} GROUP BY recipe ORDER BY recipe"
        ).rows()
        if not recipes:
            raise InputError(f"`features` has no rows of kind {kind}. Run a `features` step with `kind: {kind}` first.")
        if len(recipes) > 1:
            names = ", ".join(name for name, *_ in recipes)
            raise InputError(f"The features of kind {kind} have several recipes ({names}). Choose one with `select`.")
        [(recipe, row_count, rows_digest)] = recipes
        settings = {
            "version": PRETRAINING_VERSION,
            "kind": kind,
            "recipe": recipe,
            "rows": row_count,
            "preset": None if parent else self.preset or "small",
            "drop_positions": self.drop_positions,
            **{f"stage_{phase}": _serialize_phase(settings) for phase, settings in self._phases.items()},
        }
        # Keys that were added later are omitted at their defaults, so that stored fingerprints still match.
        if self.half_precision:
            settings["half_precision"] = True
        table_names = [FEATURES.name]
        if set_targets := self._read_set_targets(kind, session):
            settings |= {"set_targets": set_targets.names, "set_targets_digest": set_targets.digest}
            table_names.append(MEASUREMENTS.name)
        name = self.list_model_names(context.step)[self.kinds.index(kind)]
        inputs = list_table_inputs(context, {table_name: session.versions[table_name] for table_name in table_names})
        return RunPlan(self.stage_name, name, settings, rows_digest, inputs, parent, context.job.text, self.device)

    def _read_set_targets(self, kind: SampleKind, session: SqlSession) -> SetTargets | None:
        if not self.sets or kind != "molecule":
            return None
        molecule_ids_sql = f"SELECT molecule_id FROM selected WHERE {build_features_filter('selected', kind)}"
        return read_set_targets(session, self.sets, molecule_ids_sql)

    def _train(
        self, plans: dict[SampleKind, RunPlan], run_prefix: str, context: StepContext
    ) -> dict[SampleKind, PinnedModel]:
        from ocplatform.training.distributed.pretraining import run_pretraining
        from ocplatform.training.distributed.trainer import run_distributed

        latest = {table.name: int(table.version) for plan in plans.values() for table in plan.inputs}
        versions = _pin_versions(latest, run_prefix, context)
        plans = {
            kind: replace(plan, inputs=list_table_inputs(context, {t.name: versions[t.name] for t in plan.inputs}))
            for kind, plan in plans.items()
        }
        with context.open_session(versions) as session:
            tasks = [self._build_task(kind, plan, session) for kind, plan in plans.items()]

        resources = context.pool.resolve_resources(self.resources)
        total_step_count, finished_steps = sum(task.step_count for task in tasks), dict.fromkeys(plans, 0)
        with ExitStack() as stack:
            runs = {kind: stack.enter_context(start_run(context.tracking, plan)) for kind, plan in plans.items()}

            def on_report(report: dict[str, Any]) -> None:
                runs[report["task"]].log(report["metrics"], report["step"])
                finished_steps[report["task"]] = report["step"]
                context.progress.set_counts(sum(finished_steps.values()), total_step_count)

            function = partial(run_pretraining, tasks)
            with run_distributed(function, context.lake, run_prefix, self.workers, resources, on_report) as directory:
                models = {kind: run.register(directory / kind) for kind, run in runs.items()}
        context.lake.filesystem.delete_dir(context.lake.get_path(run_prefix))
        return models

    def _build_task(self, kind: SampleKind, plan: RunPlan, session: SqlSession) -> PretrainingTask:
        from ocnet.learn.training.parent import load_parent
        from ocplatform.training.distributed.pretraining import PretrainingTask
        from ocplatform.training.shards import plan_shards

        parent = load_parent(plan.parent.get_location()).networks[0] if plan.parent else None
        encoder = parent.config.encoder if parent else PRESETS[plan.settings["preset"]]
        config = build_network_config(encoder, FeatureSpec.from_name(plan.settings["recipe"]))
        set_targets = self._read_set_targets(kind, session)
        condition_sql = build_features_filter("selected", kind)
        if self.select:  # Otherwise every row is selected, and a join of millions of ids is avoided.
            condition_sql += " AND feature_id IN (SELECT feature_id FROM selected)"
        return PretrainingTask(
            name=kind,
            config=config,
            parent=parent,
            shards=plan_shards(session, condition_sql, set_targets),
            phases=self._phases,
            drop_positions=self.drop_positions if kind == "molecule" else 0.0,
            checkpoint_interval_s=self.checkpoint_every_s,
            standardized_target_count=len(set_targets.names) if set_targets else 0,
            half_precision=self.half_precision,
        )


def _pin_versions(latest: dict[str, int], run_prefix: str, context: StepContext) -> dict[str, int]:
    """Pin and return the table versions that the run started with: it must resume on the same files."""
    path = f"{run_prefix}/versions.json"
    stored = context.lake.read_file(path)
    versions = json.loads(stored) if stored else latest
    context.writer.pin(versions)
    context.lake.write_file(path, json.dumps(versions).encode())
    return versions


def _serialize_phase(settings: TrainSettings) -> dict[str, Any]:
    """Return the stored form of `settings`, which enters the fingerprint."""
    return {
        "epochs": settings.epochs,
        "batch_size": settings.batch_size,
        "optimizer": settings.optimizer,
        "learning_rate": settings.learning_rate,
        "warmup": settings.warmup,
        "weight_decay": settings.weight_decay,
        "clip_norm": settings.clip_norm,
        "seed": settings.seed,
        "precision": settings.precision,
        "compile": settings.compile,
        "report_every": settings.report_every,
    }
