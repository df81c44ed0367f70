import signal
from pathlib import Path

import pytest
import yaml

from ocnet.errors import InputError
from ocnet.learn.settings import FinetuneSettings
from ocplatform.cluster.ray_compat import replay_trial
from ocplatform.jobs.job import parse_step
from ocplatform.stages.registry import STAGES
from ocplatform.tracking.lineage import get_origin
from ocplatform.tracking.registry import resolve_model
from ocplatform.tracking.store import TrackingStore
from ocplatform.training.tuning.space import build_distributions, select_settings_in_space
from ocplatform.training.tuning.sweep import PROGRESS_METRIC, SCORE_METRIC, TrialResult, create_scheduler


def parse_tune_step(**keys):
    return parse_step("tune", {"targets": ["gap_ev"], **keys}, Path("job.yaml"), STAGES)


def test_space_takes_types_from_settings():
    text = (
        "{learning_rate: {min: 1e-4, max: 1e-2, log: true}, weight_decay: {min: 0, max: 1}, epochs: {min: 5, max: 9}}"
    )
    space = parse_tune_step(space=yaml.safe_load(text) | {"batch_size": [8, 16]}).space
    type_names = [type(distribution).__name__ for distribution in build_distributions(space).values()]
    assert type_names == [f"{name}Distribution" for name in ("Float", "Float", "Int", "Categorical")]
    assert select_settings_in_space(space, FinetuneSettings()).keys() == {"learning_rate", "weight_decay"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"space": {"learning_rat": [0.1]}}, "'learning_rat' cannot be searched"),
        ({"space": {"batch_size": [16, 0]}}, "batch_size cannot be 0"),
        ({"space": {"epochs": {"min": 1.5, "max": 3}}}, "epochs cannot be 1.5"),
        ({"space": {"warmup": {"min": 0, "max": 0.1, "log": True}}}, "above 0 if `log` is true"),
        ({"space": {"warmup": {"min": 0.1}}}, "max is required"),
        ({"space": {"preset": ["tiny", "small"]}}, "from: null"),
        ({"file": "a.csv", "rows": "FROM labels"}, "only one of"),
        ({"trails": 3}, "Did you mean 'trials'"),
    ],
)
def test_tune_step_rejects_invalid_settings(keys, message):
    with pytest.raises(InputError, match=message):
        parse_tune_step(**keys)


@pytest.mark.parametrize(("loss", "expected"), [(1.5, "CONTINUE"), (2.5, "STOP")])
def test_resumed_scheduler_compares_with_completed_trials(loss, expected):
    scheduler = create_scheduler([TrialResult({}, [(25, score)]) for score in (1.0, 2.0, 3.0)])
    assert replay_trial(scheduler, "new", [{PROGRESS_METRIC: 30, SCORE_METRIC: loss}]) == [expected]


def test_tune_command_resumes_and_registers_best_trial(dyes, ray_pool, ocnet_command, tmp_path, monkeypatch):
    (tmp_path / "space.yaml").write_text("learning_rate: {min: 1e-4, max: 1e-2, log: true}")
    options = ["--target=absorption_nm", "--split-column=split", "--space=space.yaml", "--out=best", "--trials=3"]
    options += ["--preset=tiny", "--inputs=graph", "--epochs=4"]
    tracking = TrackingStore.from_lake(tmp_path / "lake")

    def list_trials():
        return tracking.client.search_runs([tracking.experiment_id], "tags.`ocnet.trial_of` LIKE '%'")

    def interrupt_after_first_trial(progress, finished_count, total_count):
        if (finished_count, total_count) == (1, 3):
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr("ocplatform.jobs.progress.StepProgress.set_counts", interrupt_after_first_trial)
        assert ocnet_command("tune", dyes, *options)[0] == 130
    first_run_ids = {trial.info.run_id for trial in list_trials() if trial.info.status == "FINISHED"}
    assert 1 <= len(first_run_ids) < 3

    exit_code, stdout, stderr = ocnet_command("tune", dyes, *options)
    assert exit_code == 0
    assert "absorption_nm  test" in stdout
    assert "1 rows were left out" in stderr
    model = resolve_model("models:/best", tracking)
    assert resolve_model("best", tracking).digest == model.digest
    finished = {trial.info.run_id: trial.data for trial in list_trials() if trial.info.status == "FINISHED"}
    assert len(finished) == 3
    assert first_run_ids < finished.keys()
    assert {trial.tags["mlflow.parentRunId"] for trial in finished.values()} == {model.run_id}
    assert len({trial.params["learning_rate"] for trial in finished.values()}) == 3
    best = min(finished.values(), key=lambda trial: trial.metrics["best_valid_loss"])
    assert get_origin(model).best_trial_settings == {"learning_rate": float(best.params["learning_rate"])}

    trial_count = len(list_trials())
    assert ocnet_command("tune", dyes, *options)[:2] == (0, stdout)
    assert (len(list_trials()), resolve_model("models:/best", tracking)) == (trial_count, model)


@pytest.mark.parametrize("options", [["--device=cuda:1"], ["--device=cuda", "--gpus=0"]])
def test_tune_command_rejects_inconsistent_device(dyes, ocnet_command, options):
    exit_code, _, stderr = ocnet_command("tune", dyes, "--target=absorption_nm", "--out=best", *options)
    assert exit_code == 2
    assert "--device" in stderr
