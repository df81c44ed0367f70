"""`screen` and `shortlist`."""

from itertools import product
from pathlib import Path

import polars as pl
import pytest
import yaml

from ocnet.errors import InputError
from ocnet.learn.settings import DataSettings, FinetuneSettings
from ocnet.workflows.finetune import finetune
from ocnet.workflows.predict import predict
from ocplatform.cluster.serial_pool import SerialPool
from ocplatform.jobs.job import load_job
from ocplatform.jobs.runner import run_step
from ocplatform.jobs.validation import create_validated_contexts
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.tables.bookkeeping import LEDGER
from ocplatform.lake.tables.molecules import MOLECULES
from ocplatform.lake.tables.predictions import PREDICTIONS
from ocplatform.stages.registry import STAGES
from ocplatform.tracking.runs import RunPlan, start_run
from ocplatform.tracking.store import TrackingStore

RINGS = ["c1ccccc1", "c1cccs1", "c1ccco1", "c1ccncc1"]
DYES = {f"{end}{'C=C' * length}{ring}": 350.0 + 50 * length for end, length, ring in product("CN", range(4), RINGS)}
BLUE = {"emission_nm": {"min": 440, "max": 460}}
# The value and the interval of each molecule's emission.
EMISSIONS_NM = {
    "C": (450, 449, 451),
    "CC": (450, 440, 460),
    "CCC": (461, 455, 467),
    "CO": (441, 300, 600),
    "CN": (500, 470, 530),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model") / "model"
    table = pl.DataFrame({"smiles": list(DYES), "emission_nm": DYES.values(), "solvent": "toluene"})
    data, settings = DataSettings(("emission_nm",), inputs="graph"), FinetuneSettings("tiny", epochs=3)
    finetune(table, data, directory, settings=settings, workers=1)
    return str(directory)


@pytest.fixture
def create_contexts(lake, tmp_path):
    def create_contexts(**steps):
        (tmp_path / "job.yaml").write_text(yaml.safe_dump({"steps": steps}, sort_keys=False))
        job = load_job(tmp_path / "job.yaml", STAGES)
        return {
            context.step: context for context in create_validated_contexts(job, (), lake, SerialPool(), None, False)
        }

    return create_contexts


def add_molecules(lake, smiles):
    LakeWriter(lake).add({MOLECULES: [{"molecule_id": text, "smiles": text, "source": "test"} for text in smiles]})


def add_predictions(context, name, intervals, in_domain=True):
    stage = context.stage.prepare(context)
    common_columns = {"method": stage.method, "model": stage.model, "property": name, "in_domain": in_domain}
    rows = [{"molecule_id": key, "value": value, "lo": lo, "hi": hi} for key, (value, lo, hi) in intervals.items()]
    context.writer.add({PREDICTIONS: [common_columns | row for row in rows]})


def test_job_narrows_molecules_to_shortlist(model, lake, create_contexts):
    add_molecules(lake, [*DYES, "c1cc[te]c1", "C1CC"])
    job = {
        "screen": {"model": model, "fast": True},
        "promising": {"stage": "shortlist", "goals": BLUE, "size": 8},
        "confirm": {"stage": "screen", "model": model, "solvent": "DCM", "select": "SELECT molecule_id FROM promising"},
        "shortlist": {"goals": BLUE, "size": 3},
    }
    for context in create_contexts(**job).values():
        run_step(context)

    assert dict(lake.query("SELECT item, kind FROM failures").rows()) == {"c1cc[te]c1": "unsupported", "C1CC": "input"}
    assert lake.query("SELECT count(*) FROM predictions GROUP BY solvent ORDER BY 1").to_series().to_list() == [8, 32]
    shortlist = pl.read_csv(context.progress.result)
    assert [DYES[smiles] for smiles in shortlist["smiles"]] == [450.0] * 3
    columns = ["emission_nm", "emission_nm_lo", "emission_nm_hi", "in_domain", "similarity", "solvent"]
    assert shortlist[columns].equals(predict(shortlist["smiles"].to_list(), model, "DCM", workers=1)[columns])

    versions = lake.get_versions("predictions", "shortlists", "failures")
    for context in create_contexts(**job).values():
        run_step(context)
    assert lake.get_versions(*versions) == versions


def test_screen_supersedes_older_predictions_only_if_it_uses_xtb(model, lake, create_contexts):
    contexts = create_contexts(
        graph={"stage": "screen", "model": model},
        fast={"stage": "screen", "model": "electronic", "fast": True},
        screen={"model": "electronic"},
        shortlist={"goals": {"gap_ev": {"min": 0}}},
    )
    stages = [contexts[step].stage.prepare(contexts[step]) for step in ("graph", "fast", "screen")]
    assert [stage.algorithm_version for stage in stages] == [1, 1, 2]
    add_molecules(lake, ["c1ccsc1"])
    add_predictions(contexts["screen"], "gap_ev", {"c1ccsc1": (99, 98, 100)})
    unit = {"unit_id": "old", "attempt": 1, "ok": True, "stage": "screen", "tables": "predictions"}
    LakeWriter(lake).add({LEDGER: [unit | {"method": stages[2].method}]})
    for step in ("screen", "shortlist"):
        run_step(contexts[step])
    assert lake.query("SELECT method FROM predictions WHERE value = 99").item() == f"v1:{stages[2].method}"
    gap_ev = pl.read_csv(contexts["shortlist"].progress.result)["gap_ev"].item()
    assert gap_ev == lake.query("SELECT gap_ev FROM molecule_summary").item() < 20


@pytest.fixture
def run_shortlist(model, lake, create_contexts):
    """Rank the synthetic predictions in `EMISSIONS_NM`."""
    add_molecules(lake, EMISSIONS_NM)
    add_predictions(create_contexts(screen={"model": model})["screen"], "emission_nm", EMISSIONS_NM)

    def run_shortlist(**keys):
        context = create_contexts(screen={"model": model}, shortlist=keys)["shortlist"]
        run_step(context)
        return lake.query(f"{context.stage.build_view_sql(context)} ORDER BY rank")

    return run_shortlist


def test_shortlist_ranks_by_meeting_goals_then_by_chance(run_shortlist):
    ranking = run_shortlist(goals=BLUE)
    assert ranking["molecule_id", "meets_goals"].rows() == [("C", True), ("CC", True), ("CO", True), ("CCC", False)]
    assert ranking["chance"][:2].to_list() == pytest.approx([1, 0.9])  # The second interval equals the goal.
    assert run_shortlist(goals={"emission_nm": {"min": 500}}, size=1)["molecule_id", "chance"].row(0) == ("CN", 0.5)
    narrowed = run_shortlist(goals=BLUE, select="SELECT molecule_id FROM molecules WHERE smiles LIKE 'CC%'")
    assert narrowed["molecule_id"].to_list() == ["CC", "CCC"]


def test_shortlist_ranks_molecule_outside_domain_last(model, lake, create_contexts, run_shortlist):
    add_molecules(lake, ["CS"])
    add_predictions(
        create_contexts(screen={"model": model})["screen"], "emission_nm", {"CS": (450, 450, 450)}, in_domain=False
    )
    assert run_shortlist(goals=BLUE)["molecule_id"].to_list() == ["C", "CC", "CO", "CCC", "CS"]


@pytest.mark.parametrize(("goal", "expected"), [("max", ["CN", "CO"]), ("min", ["CO", "CC"])])
def test_shortlist_ranks_by_maximum_or_minimum(run_shortlist, goal, expected):
    assert run_shortlist(goals={"emission_nm": goal})["molecule_id"].to_list() == expected


def test_shortlist_adds_edition_only_when_result_changes(run_shortlist):
    rankings = [run_shortlist(goals=goals) for goals in (BLUE, {"emission_nm": {"min": 500}}, BLUE, BLUE)]
    assert [ranking["edition"][0] for ranking in rankings] == [1, 2, 3, 3]
    assert rankings[0].drop("edition").equals(rankings[3].drop("edition"))


def test_shortlist_combines_goals_from_two_models(model, lake, create_contexts, monkeypatch):
    monkeypatch.setattr("ocplatform.lake.sql.SqlSession.iter_batches.__defaults__", (3,))  # This splits a molecule.
    add_molecules(lake, EMISSIONS_NM)
    contexts = create_contexts(
        energies={"stage": "screen", "model": "electronic", "fast": True},
        screen={"model": model},
        shortlist={"goals": BLUE | {"s0t1_ev": {"min": 2.5}}},
    )
    add_predictions(contexts["screen"], "emission_nm", EMISSIONS_NM)
    triplets_ev = {"C": (1.5, 1.4, 1.6), "CC": (2.5, 2.4, 2.6), "CCC": (3.5, 3.4, 3.6), "CN": (3.5, 3.4, 3.6)}
    add_predictions(contexts["energies"], "s0t1_ev", triplets_ev, in_domain=False)
    run_step(contexts["shortlist"])
    shortlist = pl.read_csv(contexts["shortlist"].progress.result)
    assert shortlist["smiles", "emission_nm", "s0t1_ev", "in_domain"].rows() == [
        ("CC", 450, 2.5, False),
        ("CCC", 461, 3.5, False),
    ]
    assert shortlist["chance"][0] == pytest.approx(0.9 * 0.5)


@pytest.mark.parametrize(
    ("goals", "message"),
    [
        ({"emission_nm": {"min": 700}}, "No molecule's intervals reach .* emission_nm from 441 to 500"),
        ({"emission_nm": {"min": 470, "max": 450}}, "a min below a max"),
    ],
)
def test_shortlist_explains_unreachable_goals(run_shortlist, goals, message):
    with pytest.raises(InputError, match=message):
        run_shortlist(goals=goals)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({}, "needs a `screen` step"),
        (
            {"screen": {"model": "electronic"}},
            "names emission_nm, which no earlier `screen` predicts: screen predicts .*gap_ev",
        ),
        ({"screen": {"model": "models:/missing"}}, "missing"),
        ({"finetune": {"targets": ["plqy"]}, "screen": {"model": "models:/finetune"}}, "screen predicts plqy"),
    ],
)
def test_validation_rejects_goal_before_any_work(create_contexts, steps, message):
    with pytest.raises(InputError, match=message):
        create_contexts(**steps, shortlist={"goals": BLUE})


def test_registered_model_predicts_through_mlflow_without_pickle(model, lake, monkeypatch):
    tracking = TrackingStore.from_lake(lake.uri)
    with start_run(tracking, RunPlan("finetune", "color", {}, "rows", [])) as run:
        registered = run.register(Path(model))
    tracking.client.set_registered_model_alias("color", "best", "1")
    suffixes = {file.suffix for file in Path(registered.get_location()).parents[1].rglob("*.*")}
    assert suffixes <= {".json", ".npz", ".safetensors", ".txt", ".yaml"}

    from mlflow.pyfunc import load_model

    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking.store_uri)
    table = pl.DataFrame({"smiles": ["CC=Cc1ccccc1", "C1CC"], "solvent": ["water", "water"]})
    expected = predict(table, model, workers=1)
    result = load_model("models:/color@best").predict(table.to_pandas())
    assert result["emission_nm"][0] == expected["emission_nm"][0]
    assert result["status"].to_list() == expected["status"].to_list()
