import json
import shutil
from contextlib import nullcontext
from dataclasses import replace

import polars as pl
import pytest

from ocnet.errors import InputError
from ocnet.learn.settings import DataSettings, FinetuneSettings
from ocplatform.cluster.serial_pool import SerialPool
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.job import Job
from ocplatform.stages.finetune import FinetuneStage
from ocplatform.stages.ingest import IngestStage
from ocplatform.stages.pretrain import PretrainStage
from ocplatform.stages.trial import try_step
from ocplatform.tracking.lineage import get_origin
from ocplatform.tracking.registry import PinnedModel, resolve_model
from ocplatform.tracking.runs import TrackedRun
from ocplatform.tracking.store import TrackingStore
from ocplatform.training import finetuning
from ocplatform.training.finetuning import FinetuneRequest

TINY = {"preset": "tiny", "inputs": "graph", "epochs": 2}
OPTIONS = ["--target=absorption_nm", "--split-column=split", *(f"--{key}={value}" for key, value in TINY.items())]


@pytest.fixture
def request_with_defaults(dyes):
    data = DataSettings(("absorption_nm",), inputs="graph")
    return FinetuneRequest("finetune", "model", dyes, "digest", [], data, FinetuneSettings(preset="tiny"))


def test_fingerprint_covers_resolved_defaults(request_with_defaults):
    plan = request_with_defaults.prepare(1, lambda *_: None).plan
    assert (plan.settings["members"], plan.settings["epochs"]) == (5, 15)
    explicit = replace(request_with_defaults, settings=FinetuneSettings(preset="tiny", members=5, epochs=15))
    assert plan.fingerprint == explicit.unresolved_plan.fingerprint
    assert plan.request_fingerprint == request_with_defaults.unresolved_plan.fingerprint != plan.fingerprint


def test_new_defaults_version_invalidates_only_requests_that_use_defaults(request_with_defaults, monkeypatch):
    requests = request_with_defaults, replace(request_with_defaults, settings=FinetuneSettings(members=5, epochs=15))
    before = [request.unresolved_plan.fingerprint for request in requests]
    monkeypatch.setattr(finetuning, "DEFAULTS_VERSION", finetuning.DEFAULTS_VERSION + 1)
    assert [request.unresolved_plan.fingerprint in before for request in requests] == [False, True]


def test_finetune_command_registers_servable_model(dyes, ocnet_command, tmp_path):
    lake_path = tmp_path / "a 100%25 b?c#d"
    exit_code, stdout, stderr = ocnet_command(
        "finetune", dyes, *OPTIONS, "--out=model", "--workers=1", "--lake", lake_path
    )
    assert exit_code == 0, stderr
    assert "absorption_nm  test" in stdout
    assert "1 rows were left out" in stderr
    assert [path for path in tmp_path.iterdir() if path.name.startswith("a")] == [lake_path]

    tracking = TrackingStore.from_lake(lake_path)
    model = resolve_model("models:/model", tracking)
    assert model.digest == resolve_model("model", tracking).digest
    origin = get_origin(model)
    assert (origin.settings["members"], origin.device, origin.inputs[0].name) == ("5", "cpu", "dyes.csv")
    held_out = TrackedRun(tracking, model.run_id).read_held_out()
    assert held_out.equals(pl.read_parquet("model.held_out.parquet"))
    assert not list((tracking.get_local_artifact_directory(model.run_id) / "model").rglob("*.parquet"))

    import mlflow
    from mlflow.pyfunc.scoring_server import invocations

    # Copied, because MLflow's loader parses a local path as a URI.
    model_directory = shutil.copytree(tracking.get_local_artifact_directory(model.run_id) / "model", tmp_path / "copy")
    served = mlflow.pyfunc.load_model(model_directory)
    body = json.dumps({"dataframe_records": [{"smiles": "CC=Cc1ccccc1"}, {"smiles": "C1CC"}]})
    response = invocations(body, "application/json", served, served.metadata.get_input_schema()).response
    valid_row, failed_row = json.loads(response, parse_constant=pytest.fail)["predictions"]
    assert valid_row["absorption_nm"] == pytest.approx(290, abs=15)
    assert failed_row["absorption_nm"] is None
    assert set(served.metadata.signature.outputs.input_names()) <= valid_row.keys()
    assert served.predict(["CC=Cc1ccccc1"])["absorption_nm"].tolist() == [valid_row["absorption_nm"]]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--lake=dyes.csv/lake", "not a directory"),
        ("--lake=s3://bucket/lake", "--tracking-uri"),
        ("--device=gpu", "gpu"),
    ],
)
def test_finetune_command_checks_options_before_featurizing(dyes, ocnet_command, monkeypatch, option, message):
    monkeypatch.delattr(FinetuneRequest, "prepare")
    exit_code, _, stderr = ocnet_command("finetune", dyes, *OPTIONS, "--out=model", option)
    assert exit_code == 2
    assert message in stderr


def test_finetune_stage_pins_measurements_and_runs_once(dyes, lake, ray_pool, monkeypatch):
    try_step(IngestStage(path=dyes, split_column="split"), lake)
    stage = FinetuneStage(targets=["absorption_nm"], split_column="split", **TINY)
    versions = lake.get_versions("measurements", "molecules")
    assert try_step(stage, lake, pool=ray_pool).result == "models:/finetune/1"
    origin = get_origin(resolve_model("models:/finetune", TrackingStore.from_lake(lake.uri)))
    assert {table.name: table.version for table in origin.inputs} == dict(lake.query("FROM pins").rows()) == versions
    assert origin.metrics.keys() >= {"train_loss", "valid_loss", "absorption_nm_mae"}
    assert not lake.list_files("_ocnet/training")

    monkeypatch.delattr(FinetuneRequest, "prepare")  # A repeated step must not even featurize its rows.
    equivalent_stage = FinetuneStage(targets=["Absorption (nm)"], split_column="split", members=5, **TINY)
    assert try_step(stage, lake).result == try_step(equivalent_stage, lake).result == "models:/finetune/1"

    with pytest.raises(InputError, match="no value of emission_nm"):
        try_step(FinetuneStage(targets=["emission_nm"], **TINY), lake)


def test_finetune_stage_reads_components_groups_and_weights_from_measurements(lake, tmp_path, monkeypatch):
    (tmp_path / "cells.csv").write_text("donor,acceptor,doi,weight,voc_v\nc1ccsc1,c1ccncc1,10.1/a,2,0.8\n")
    keys = {"smiles_column": ("donor", "acceptor"), "group_column": "doi"}
    try_step(IngestStage(path=tmp_path / "cells.csv", **keys), lake)
    sources = []

    def record_source(stage, request, context):
        sources.append(request.source)
        return PinnedModel("", "")

    monkeypatch.setattr(FinetuneStage, "_train", record_source)
    try_step(FinetuneStage(targets=["voc_v"], weight_column="weight", **keys), lake)
    expected = {"donor": "c1ccsc1", "acceptor": "c1ccncc1", "doi": "10.1/a", "weight": 2, "voc_v": 0.8}
    assert sources[0].drop("solvent", "split").to_dicts() == [expected]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"from": "models:/first-dimer"}, None),
        ({"from": "models:/frist"}, "models:/frist is not registered"),
        ({"from": "models:/last"}, "models:/last is not registered"),
        ({"rows": "SELECT smiles, gapp_ev FROM labels JOIN molecules USING (molecule_id)"}, "gapp_ev"),
    ],
)
def test_finetune_step_validates_parent_and_rows_before_job(lake, keys, message):
    steps = {
        "first": PretrainStage(kinds=("molecule", "dimer")),
        "second": FinetuneStage(targets=["gap_ev"], **keys),
        "last": PretrainStage(),
    }
    context = StepContext.from_job(Job("job", steps), "second", lake, SerialPool())
    with pytest.raises(InputError, match=message) if message else nullcontext():
        context.stage.validate_in_job(context)
