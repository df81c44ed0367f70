import os
import signal
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from ocnet.errors import InputError
from ocnet.learn.features.spec import FeatureSpec, build_network_config
from ocnet.model.checkpoint import load_checkpoint
from ocnet.model.config import PRESETS, TrainSettings
from ocnet.model.device import CPU
from ocnet.model.inference import predict
from ocnet.model.samples import Samples
from ocnet.quantum.couplings.settings import FAST_METHOD_PREFIX
from ocplatform.cluster.serial_pool import SerialPool
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.job import Job
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.samples import encode_sample
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.tables.features import FEATURES
from ocplatform.lake.tables.molecules import MEASUREMENTS
from ocplatform.stages.pretrain import PretrainStage
from ocplatform.stages.trial import try_step
from ocplatform.tracking.lineage import get_origin
from ocplatform.tracking.registry import resolve_model
from ocplatform.tracking.store import TrackingStore
from ocplatform.training import shards
from ocplatform.training.distributed.pretraining import PretrainingTask, run_pretraining
from ocplatform.training.distributed.trainer import run_distributed, select_worker_device
from ocplatform.training.selection import build_features_filter
from ocplatform.training.set_targets import read_set_targets

# 41 rows leave 39 for training, so the last batch has one sample, which only one of two workers gets.
ROW_COUNT = 41
SETTINGS = TrainSettings(epochs=2, batch_size=19, optimizer="adamw", precision="float32")
METHODS = {"molecule": "gfn2-xtb", "dimer": f"{FAST_METHOD_PREFIX}v2"}


def make_sample(seed, kind):
    rng, columns = np.random.default_rng(seed), FeatureSpec(kind).columns
    atom_count = int(rng.integers(4, 12))
    return Samples.one(
        rng.choice([6, 7, 16], atom_count),
        rng.normal(size=(atom_count, 3)),
        parts=(kind == "dimer") * (np.arange(atom_count) > 1),
        atom_types=rng.integers(0, columns.atom_types, (atom_count, len(columns.atom_types))),
        atom_values=rng.normal(size=(atom_count, len(columns.atom_values))),
        bonds=[(index, index + 1) for index in range(2, atom_count - 1)],
        molecule_values=rng.normal(size=len(columns.molecule_values)),
        features=rng.normal(size=len(columns.features)),
    )


def add_features(lake, seeds, kind="molecule", **overrides):
    columns = {"kind": kind, "recipe": FeatureSpec(kind).name, "method": METHODS[kind]} | overrides
    rows = [
        encode_sample(make_sample(seed, kind))
        | columns
        | {"feature_id": f"{kind}{seed:03}", "molecule_id": f"m{seed}", "targets": [seed, np.nan]}
        for seed in seeds
    ]
    LakeWriter(lake).add({FEATURES: rows})


def add_measurements(lake, set_name, values_by_seed, split=None):
    columns = {"source": set_name, "set_id": f"{set_name}-{split}", "property": "s1_ev", "split": split}
    rows = [
        columns | {"molecule_id": f"m{seed}", "position": seed, "value": value}
        for seed, value in values_by_seed.items()
    ]
    LakeWriter(lake).add({MEASUREMENTS: rows})


def plan_shards_where(lake, condition, versions=None, sets=()):
    with SqlSession(lake, versions) as session:
        set_targets = read_set_targets(session, sets, "SELECT molecule_id FROM features") if sets else None
        return shards.plan_shards(session, condition, set_targets)


def build_task(lake, kind="molecule", settings=SETTINGS, sets=()):
    config = build_network_config(PRESETS["tiny"], FeatureSpec(kind))
    task_shards = plan_shards_where(lake, build_features_filter("features", kind), sets=sets)
    return PretrainingTask(kind, config, None, task_shards, {1: settings, 2: settings}, 0.0, 0.0, len(sets))


def assert_matches_single_process(model_directory, task, tmp_path):
    task.run(SimpleNamespace(directory=tmp_path, is_rank_zero=True, device=CPU, report=lambda *_: None))
    samples = task.shards[0].load().samples
    actual, expected = (
        predict(load_checkpoint(Path(directory)).networks, samples).embeddings
        for directory in (model_directory, tmp_path / task.name)
    )
    np.testing.assert_allclose(actual, expected, atol=2e-4)


def test_plan_shards_returns_selected_rows_of_pinned_version(lake, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_ROWS", 10)
    for start in range(0, 55, 11):
        add_features(lake, range(start, start + 11))
    add_features(lake, range(5), "dimer")
    pinned_versions = lake.get_versions("features")
    add_features(lake, range(55, 60))
    lake.load_table("features").optimize.compact()

    planned = plan_shards_where(lake, "kind = 'molecule' AND targets[1] % 3 > 0", pinned_versions)
    loaded = [shard.load() for shard in planned]
    assert [shard.row_count for shard in planned] == [len(examples) for examples in loaded]
    assert 1 < len(planned) < 5
    seeds = np.concatenate([examples.targets[:, 0] for examples in loaded]).astype(int)
    assert sorted(seeds) == [seed for seed in range(55) if seed % 3]
    samples = Samples.concatenate([examples.samples for examples in loaded])
    for name, array in vars(Samples.concatenate([make_sample(seed, "molecule") for seed in seeds])).items():
        np.testing.assert_array_equal(getattr(samples, name), array, err_msg=name)


@pytest.mark.parametrize(("kind", "old_method"), [("molecule", "v1:gfn2-xtb"), ("dimer", f"{FAST_METHOD_PREFIX}v1")])
def test_features_filter_excludes_superseded_versions(lake, kind, old_method):
    add_features(lake, [1, 2], kind)
    add_features(lake, [3], kind, method=old_method)
    [shard] = plan_shards_where(lake, build_features_filter("features", kind))
    assert shard.load().targets[:, 0].tolist() == [1, 2]


def test_set_targets_separate_levels_of_theory_and_omit_held_out_rows(lake):
    add_features(lake, range(4))
    add_measurements(lake, "b3lyp", {0: 2.0, 1: 3.0, 9: 50.0})  # Molecule 9 has no features.
    add_measurements(lake, "wb97x", {1: 4.0, 2: 3.0}, "train")
    add_measurements(lake, "wb97x", {0: 9.0, 3: 9.0}, "test")
    [shard] = plan_shards_where(lake, "true", sets=["wb97x", "b3lyp"])
    np.testing.assert_array_equal(shard.load().targets[:, 2:], [[-1, np.nan], [1, 1], [np.nan, -1], [np.nan, np.nan]])
    with pytest.raises(InputError, match="'b3lip' has no training value"):
        try_step(PretrainStage(sets=["wb97x", "b3lip"]), lake)


def test_pretrain_shards_follow_select(lake):
    add_features(lake, range(6))
    stage = PretrainStage(select="SELECT feature_id FROM features WHERE targets[1] >= 4")
    context = StepContext.from_job(Job("job", {"pretrain": stage}), "pretrain", lake, SerialPool())
    with context.open_session() as session:
        plan = stage._build_plan("molecule", None, session, context)
        [shard] = stage._build_task("molecule", plan, session).shards
    assert shard.load().targets[:, 0].tolist() == [4, 5]


def test_pretrain_with_two_workers_matches_single_process_and_runs_once(lake, ray_pool, tmp_path, monkeypatch):
    kinds = ("molecule", "dimer")
    for kind in kinds:
        add_features(lake, range(ROW_COUNT), kind)
    add_features(lake, [99], method="v1:gfn2-xtb")
    add_measurements(lake, "b3lyp", {seed: seed % 5 for seed in range(0, ROW_COUNT, 2)})
    stage = PretrainStage(
        kinds=kinds,
        sets=["b3lyp"],
        preset="tiny",
        stage_1=SETTINGS,
        stage_2=SETTINGS,
        workers=2,
        resources={"cpus": 0.5},
    )
    progress = try_step(stage, lake, pool=ray_pool)
    assert progress.result == "models:/pretrain/1, models:/pretrain-dimer/1"
    heartbeat = progress.get_heartbeat()
    assert (heartbeat.finished_count, heartbeat.total_count) == (24, 24)

    tracking = TrackingStore.from_lake(lake.uri)
    for kind, uri in zip(kinds, progress.result.split(", "), strict=True):
        model = resolve_model(uri, tracking)
        assert_matches_single_process(
            model.get_location(), build_task(lake, kind, sets=["b3lyp"] if kind == "molecule" else ()), tmp_path
        )
        assert [point.step for point in tracking.client.get_metric_history(model.run_id, "valid_loss")] == [3, 6, 9, 12]
        assert get_origin(model).device == "cpu"
    assert dict(lake.query("FROM pins").rows()) == lake.get_versions("features", "measurements")
    assert not lake.list_files("_ocnet/training")

    lake.load_table("features").optimize.compact()
    assert try_step(stage, lake).result == progress.result  # The default pool cannot start Ray.
    add_measurements(lake, "b3lyp", {1: 0.5})
    monkeypatch.delattr(PretrainStage, "_train")
    with pytest.raises(AttributeError, match="_train"):  # A new value is a new fingerprint.
        try_step(stage, lake)


@pytest.mark.slow
def test_run_distributed_resumes_mid_epoch_after_error_and_killed_worker(lake, ray_pool, tmp_path):
    add_features(lake, range(ROW_COUNT))
    task = build_task(lake, settings=replace(SETTINGS, report_every=1))

    def run_with_fault(inject_fault, fault_step, worker):
        report, marker = worker.report, tmp_path / f"fault-{fault_step}-{worker.is_rank_zero}"

        def report_with_fault(metrics, *arguments, **keywords):
            if metrics.get("step") == fault_step and not marker.exists():
                marker.touch()
                inject_fault()
            report(metrics, *arguments, **keywords)

        worker.report = report_with_fault
        run_pretraining([task], worker)

    def raise_input_error():
        raise InputError("injected error")

    reports = []
    run = partial(
        run_distributed, lake=lake, run_prefix="run", worker_count=2, resources={"CPU": 0.5}, on_report=reports.append
    )
    with pytest.raises(InputError, match="injected error"), run(partial(run_with_fault, raise_input_error, 3)):
        pass
    with run(partial(run_with_fault, lambda: os.kill(os.getpid(), signal.SIGKILL), 9)) as directory:
        assert_matches_single_process(directory / "molecule", task, tmp_path)
    steps = [report["step"] for report in reports]
    assert sorted(set(steps)) == list(range(1, 13))
    assert len(steps) <= 14  # A step whose checkpoint was in flight when the worker died is repeated.


def test_pretrain_rejects_missing_or_mixed_features(lake):
    with pytest.raises(InputError, match="no rows of kind molecule"):
        try_step(PretrainStage(), lake)
    add_features(lake, [1])
    add_features(lake, [2], recipe="another")
    with pytest.raises(InputError, match=r"several recipes \(another, "):
        try_step(PretrainStage(), lake)


@pytest.mark.parametrize(("workers", "gpus"), [(2, 0.5), (1, 2)])
def test_pretrain_rejects_shared_or_idle_gpus(workers, gpus):
    with pytest.raises(ValidationError, match=r"resources\.gpus"):
        PretrainStage(workers=workers, resources={"gpus": gpus})


def test_worker_with_granted_gpu_fails_without_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert select_worker_device(use_gpu=False) == CPU
    with pytest.raises(InputError, match=r"(?i)cuda"):
        select_worker_device(use_gpu=True)
