import pytest

from ocplatform.cluster.serial_pool import SerialPool
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.cost_estimate import estimate_job_cost
from ocplatform.jobs.job import Job, load_job
from ocplatform.lake.store import Lake
from ocplatform.stages.registry import STAGES
from ocplatform.stages.trial import try_step
from tests.platform.toy_stage import ToyStage, add_molecules


def estimate_steps(job, lake):
    rows = estimate_job_cost([StepContext.from_job(job, step, lake, SerialPool()) for step in job.steps]).to_dicts()
    return {row["step"]: row for row in rows}


def test_estimate_job_cost_counts_paper_campaign_on_empty_lake(tmp_path):
    steps = estimate_steps(load_job("paper", STAGES), Lake.from_location(tmp_path / "lake"))
    assert [steps[name]["to_do"] for name in ("generate", "label", "films", "dimers")] == [15e6, 15e6, 1e5, 1e5]
    assert 1e4 < steps["couple"]["to_do"] <= 1e5
    assert steps["couple"]["to_do"] / steps["couple_dft"]["to_do"] == pytest.approx(9.5 / 1.8, rel=0.01)
    assert steps["films"]["storage_gb"] > 10
    assert steps["total"]["core_hours"] > steps["label"]["core_hours"] > 1000
    assert not (tmp_path / "lake").exists()


def test_estimate_job_cost_uses_measured_rate_and_writes_nothing(lake, tmp_path):
    add_molecules(lake, "item_error", ok_count=20)
    try_step(ToyStage(select="SELECT molecule_id FROM molecules ORDER BY 1 LIMIT 5"), lake)
    pilot_seconds = lake.query("SELECT sum(core_seconds) FROM ledger").item()
    files = sorted(tmp_path.rglob("*"))
    best = ToyStage(method_name="best", select="SELECT molecule_id FROM labels LIMIT 10")
    steps = estimate_steps(Job("job", {"rest": ToyStage(), "best": best}), lake)
    assert [steps["rest"][name] for name in ("finished", "failed", "to_do", "rates")] == [4, 1, 16, "measured"]
    assert steps["rest"]["core_hours"] * 3600 == pytest.approx(16 / 5 * pilot_seconds)
    assert (steps["best"]["to_do"], steps["best"]["rates"]) == (10, "typical")
    assert sorted(tmp_path.rglob("*")) == files
