import polars as pl
import pytest

from ocnet.errors import InputError
from ocplatform.cluster.serial_pool import SerialPool
from ocplatform.stages.design import DesignStage
from ocplatform.stages.trial import try_step
from ocplatform.tracking.runs import TrackedRun
from ocplatform.tracking.store import TrackingStore

SETTINGS = {"goals": ["gap_ev=2:3"], "oracle": {"level": "fast"}, "count": 5, "max_heavy_atoms": 16, "search_size": 60}


class InterruptingPool(SerialPool):
    """Raises `KeyboardInterrupt` instead of labeling the second round."""

    call_count = 0

    def map(self, *arguments):
        self.call_count += 1
        if self.call_count == 2:
            raise KeyboardInterrupt
        return super().map(*arguments)


def test_design_stage_resumes_interrupted_round_and_records_results(lake):
    stage = DesignStage(rounds=2, **SETTINGS)
    with pytest.raises(KeyboardInterrupt):
        try_step(stage, lake, pool=InterruptingPool())
    proposals = lake.query("FROM proposals ORDER BY round, rank")
    assert proposals["round"].to_list() == [1] * 5 + [2] * 5
    assert proposals["molecule_id"].n_unique() == 10
    assert proposals["chance"].is_null().to_list() == [True] * 5 + [False] * 5

    progress = try_step(stage, lake)
    assert progress.new_row_counts["labels"] + progress.new_row_counts["failures"] == 5
    assert lake.query("FROM proposals ORDER BY round, rank").equals(proposals)
    expected_hits = lake.query(
        "SELECT smiles FROM labels JOIN molecules USING (molecule_id) WHERE gap_ev BETWEEN 2 AND 3"
    )
    assert not expected_hits.is_empty()
    assert set(pl.read_csv(progress.result).filter("meets_goals")["smiles"]) == set(expected_hits["smiles"])
    tracking = TrackingStore.from_lake(lake.uri)
    [run] = tracking.client.search_runs([tracking.experiment_id])
    curve = TrackedRun(tracking, run.info.run_id).get_metric_curve("hit_count")
    assert (run.info.status, list(curve), sum(curve.values())) == ("FINISHED", [1, 2], len(expected_hits))

    assert not try_step(stage, lake).new_row_counts


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"goals": ["gap_eV=2:3"]}, "Did you mean 'gap_ev'"),
        ({"goals": ["hole_reorg_ev=min"]}, "unknown column of fast labels"),
        ({"goals": ["gap_ev=3:2"]}, "MIN below MAX"),
        ({"leads": ["c1ccccc"]}, "c1ccccc"),
    ],
)
def test_design_stage_rejects_invalid_settings(changes, message):
    with pytest.raises(InputError, match=message):
        DesignStage(**SETTINGS | changes).validate_inputs()
