from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ocnet.errors import InputError
from ocplatform.cluster.resources import InfrastructureError
from ocplatform.cluster.serial_pool import SerialPool
from ocplatform.jobs import runner
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.job import Job
from ocplatform.jobs.runner import run_step
from ocplatform.lake.catalog import get_declared_tables
from ocplatform.report.status import summarize_failures, summarize_steps
from ocplatform.stages.trial import try_step
from tests.platform.toy_stage import BatchedToyStage, ToyStage, add_molecules, get_labeled_ids


class UnusablePool:
    """Any use raises `AttributeError`."""


def query_failures(lake):
    return sorted(lake.query("SELECT item, kind, attempts FROM failures").rows())


def test_run_step_isolates_faults_and_records_each_once(lake):
    add_molecules(lake, "crash", "hang", "item_error", "no_rows", ok_count=2)
    try_step(ToyStage(time_limit_s=3), lake)
    assert get_labeled_ids(lake) == ["m000", "m001"]
    assert query_failures(lake) == [("crash", "crash", 1), ("hang", "timeout", 1), ("item_error", "convergence", 1)]
    assert "output before the crash" in lake.query("SELECT evidence FROM failures WHERE item = 'crash'").item()
    assert summarize_steps(lake).select("finished", "failed", "rows").row(0) == (3, 3, 4)
    assert summarize_failures(lake).height == 3

    versions = lake.get_versions(*get_declared_tables())
    rerun = try_step(ToyStage(), lake, pool=UnusablePool())
    assert (rerun.finished_count, rerun.failed_count) == (3, 3)
    assert lake.get_versions(*get_declared_tables()) == versions


def test_retry_failed_replaces_then_clears_failure(lake):
    add_molecules(lake, "item_error", ok_count=1)
    try_step(ToyStage(), lake)
    try_step(ToyStage(), lake, retry_failed=True)
    assert query_failures(lake) == [("item_error", "convergence", 2)]
    assert try_step(ToyStage(inject_faults=False), lake, retry_failed=True).processed_count == 1
    assert query_failures(lake) == []
    assert get_labeled_ids(lake) == ["item_error", "m000"]


def test_crash_in_batch_fails_only_its_unit(lake):
    add_molecules(lake, "crash", ok_count=15)
    try_step(BatchedToyStage(), lake)
    assert len(get_labeled_ids(lake)) == 15
    assert query_failures(lake) == [("crash", "crash", 1)]


def test_infrastructure_fault_leaves_unit_pending(lake):
    add_molecules(lake, "disk_full", ok_count=1)
    assert try_step(ToyStage(), lake).deferred_counts.total() == 1
    assert query_failures(lake) == []
    try_step(ToyStage(inject_faults=False), lake)
    assert get_labeled_ids(lake) == ["disk_full", "m000"]


def test_run_step_stops_after_repeated_infrastructure_faults(lake, monkeypatch):
    monkeypatch.setattr(runner, "_MAX_DEFERRED_COUNT", 0)
    add_molecules(lake, "disk_full")
    with pytest.raises(InfrastructureError, match="No space left"):
        try_step(ToyStage(), lake)


def test_selection_changes_only_with_upstream_rows(lake):
    subset = ToyStage(method_name="subset", select="SELECT molecule_id FROM labels ORDER BY random() LIMIT 3")
    job = Job("job", {"all": BatchedToyStage(), "subset": subset})

    def run_job(pool):
        for step in job.steps:
            run_step(StepContext.from_job(job, step, lake, pool))

    add_molecules(lake, ok_count=40)
    run_job(SerialPool())
    run_job(UnusablePool())
    assert len(get_labeled_ids(lake, "subset")) == 3
    add_molecules(lake, ok_count=41)
    run_job(SerialPool())
    assert lake.query("SELECT DISTINCT selection_id FROM selections").height == 2


def test_new_algorithm_version_recomputes_units_and_renames_old_rows(lake):
    add_molecules(lake, "item_error", ok_count=2)
    try_step(ToyStage(), lake)
    try_step(ToyStage(version=2, select="SELECT 'm000' AS molecule_id"), lake)
    labels = lake.query(
        "SELECT method, molecule_id, gap_ev FROM labels JOIN structures USING (structure_id, molecule_id, method)"
    )
    assert sorted(labels.rows()) == [("toy", "m000", 2), ("v1:toy", "m000", 1), ("v1:toy", "m001", 1)]

    assert try_step(ToyStage(version=2), lake).processed_count == 2
    assert lake.query("SELECT gap_ev FROM labels WHERE method = 'toy'")["gap_ev"].to_list() == [2, 2]
    assert sorted(lake.query("FROM failures")["method"]) == ["toy", "v1:toy"]

    add_molecules(lake, ok_count=3)
    with pytest.raises(InputError, match="algorithm version 2"):
        try_step(ToyStage(), lake)


def test_concurrent_jobs_store_each_row_once(lake, ray_pool, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "COMMIT_INTERVAL_S", 0.2)
    add_molecules(lake, "crash", ok_count=12)
    log_path = tmp_path / "units.log"
    with ThreadPoolExecutor() as threads:
        serial_job = threads.submit(try_step, ToyStage(sleep_s=0.5), lake)
        ray_progress = try_step(ToyStage(log_path=log_path, resources={"cpus": 2}), lake, pool=ray_pool)
        serial_progress = serial_job.result()
    assert serial_progress.processed_count + ray_progress.processed_count > 13, "the jobs must overlap"
    assert (serial_progress.new_row_counts + ray_progress.new_row_counts)["labels"] == 12
    assert get_labeled_ids(lake) == [f"m{index:03}" for index in range(12)]
    assert lake.query("FROM structures").height == 12
    assert query_failures(lake) == [("crash", "crash", 1)]
    worker_environments = {tuple(line.split(maxsplit=3)[2:]) for line in log_path.read_text().splitlines()}
    assert worker_environments == {("2", str(Path.home()))}
