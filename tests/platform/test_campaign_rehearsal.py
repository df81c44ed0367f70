"""Small versions of benchmarks/campaign_rehearsal.py: the paper's job and the lake commands on a synthetic lake."""

import importlib
from pathlib import Path

import pytest

from ocplatform.cluster.serial_pool import SerialPool
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.job import load_job
from ocplatform.jobs.runner import run_step
from ocplatform.lake.store import Lake
from ocplatform.stages.registry import STAGES

MOLECULE_COUNT = 12
# These let each step run to its end within seconds.
SMALL_SETTINGS = {
    "label.select": "SELECT molecule_id FROM films LIMIT 1",
    "films.select": "SELECT molecule_id FROM films LIMIT 1",
    "couple.select": "SELECT DISTINCT dimer_id FROM couplings ORDER BY dimer_id LIMIT 1",
    "couple_dft.select": "SELECT DISTINCT dimer_id FROM couplings ORDER BY dimer_id LIMIT 2",
    "mobility.select": "SELECT film_id FROM couplings",
} | {f"{step}.stage_{phase}.epochs": 1 for step in ("pretrain", "pretrain_dimers") for phase in (1, 2)}
SMALL_OVERRIDES = [f"{key}={value}" for key, value in SMALL_SETTINGS.items()]


@pytest.fixture
def rehearsal(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("campaign_rehearsal")


@pytest.fixture
def lake(rehearsal, tmp_path):
    lake = Lake.create(tmp_path / "lake")
    rehearsal.fill_lake(lake, load_job("paper", STAGES), MOLECULE_COUNT, 1, rehearsal.SMALL_SMILES, stack_count=1)
    return lake


def test_paper_steps_and_lake_commands_run_on_synthetic_lake(rehearsal, lake, ray_pool, ocnet_command):
    job = load_job("paper", STAGES, [*rehearsal.build_overrides(MOLECULE_COUNT), *SMALL_OVERRIDES])
    for step in job.steps:
        run_step(StepContext.from_job(job, step, lake, ray_pool if step.startswith("pretrain") else SerialPool()))
    # The synthetic ledger rows have no device.
    assert set(lake.query("SELECT step FROM ledger WHERE ok AND device IS NOT NULL")["step"]) == set(job.steps)
    assert lake.query("SELECT step, reason FROM failures").rows() == []
    for arguments in rehearsal.LAKE_COMMANDS.values():
        exit_code, _, error = ocnet_command(*arguments, "--lake", lake.uri)
        assert exit_code == 0, error


@pytest.mark.slow
def test_rehearsal_measures_each_step_through_command(rehearsal, lake, tmp_path):
    for step in load_job("paper", STAGES).steps:
        overrides = [*rehearsal.build_overrides(MOLECULE_COUNT), *SMALL_OVERRIDES]
        result = rehearsal.measure_step(lake, step, overrides, log_path := tmp_path / f"{step}.log")
        assert result.outcome == "ok", log_path.read_text()
        assert 0 < result.peak_memory_gb < rehearsal.MAX_MEMORY_GB, step
