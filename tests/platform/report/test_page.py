import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from typing import override
from urllib.parse import unquote

import polars as pl
import pytest

from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.store import Lake
from ocplatform.lake.tables.bookkeeping import FAILURES
from ocplatform.lake.tables.films import DIMERS, FILMS
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MEASUREMENTS, MOLECULES, ORIGINS
from ocplatform.lake.tables.predictions import PREDICTIONS, SHORTLISTS
from ocplatform.lake.tables.proposals import PROPOSALS
from ocplatform.lake.tables.transport import COUPLINGS, MOBILITIES
from ocplatform.report import contents
from ocplatform.report.design import load_design_summaries
from ocplatform.stages.report import ReportStage
from ocplatform.stages.trial import try_step
from ocplatform.tracking.runs import RunPlan, TableInput, start_run
from ocplatform.tracking.store import TrackingStore

TEXT = """</text></svg><blink x="'>$\\bad$ 染料"""
SMILES = ["c1ccccc1", "c1cc[se]c1", "Clc1ccccc1", "c1cc[nH]c1", "C[Si](C)(C)c1ccccc1", "Cn1cccc1", "CSc1ccccc1", "C"]


@pytest.fixture(scope="module")
def full_lake(tmp_path_factory):
    """Every section of the report has data, and every name that a user can choose is `TEXT`."""
    lake = Lake.create(tmp_path_factory.mktemp("lake"))
    molecules = [({"molecule_id": smiles}, smiles, index) for index, smiles in enumerate(SMILES)]
    origins = [key | {"set_id": "s", "position": index, "source": TEXT} for key, _, index in molecules]
    first, method = molecules[0][0], {"method": TEXT}
    mobility = {"mobility_id": "m", "carrier": "hole", "mobility_cm2_vs": 2e-4, "field_v_cm": 0.0, "note": TEXT}
    shortlist = {"job": TEXT, "step": "s", "edition": 1, "rank": 1, "chance": 0.42, "meets_goals": True}
    design = {"design_id": "d", "job": TEXT, "step": "design", "method": "gfn2-xtb", "goals": ["gap_ev=2.5:3.5"]}
    LakeWriter(lake).add(
        {
            MOLECULES: [key | {"smiles": text, "source": TEXT, "heavy_atoms": len(text)} for key, text, _ in molecules],
            ORIGINS: [row | {"name": TEXT} for row in origins],
            MEASUREMENTS: [row | {"property": TEXT, "value": 1e300 * row["position"]} for row in origins],
            LABELS: [
                key | {"structure_id": text, "method": "gfn2-xtb", "gap_ev": 3.0} for key, text, _ in molecules[:6]
            ]
            + [first | {"structure_id": "superseded", "method": "v1:gfn2-xtb", "gap_ev": 2.0}],
            FAILURES: [
                {"unit_id": "u", "item": "x", "stage": "label", "method": "gfn2-xtb", "kind": "crash", "reason": TEXT}
            ],
            PROPOSALS: [
                key
                | design
                | {"round": 1 + index // 4, "rank": index, "parent_smiles": SMILES[0] if index else None}
                | {"sa_score": 5.0 - index / 2}
                for key, _, index in molecules
            ],
            FILMS: [first | {"film_id": "f"}],
            DIMERS: [method | {"dimer_id": "d", "distance_angstrom": 3.5}],
            COUPLINGS: [method | {"dimer_id": "d", "homo_mev": 0.0, "lumo_mev": 30.0}],
            MOBILITIES: [first | method | mobility],
            PREDICTIONS: [first | method | {"property": TEXT, "value": 461.0, "lo": 448.0, "hi": 473.0}],
            SHORTLISTS: [first | method | shortlist | {"goals": json.dumps({TEXT: {"min": 450}})}],
        }
    )
    checkpoint = tmp_path_factory.mktemp("checkpoint")
    (checkpoint / "model.json").write_text("{}")
    plan = RunPlan("finetune", "color", {}, "rows", [TableInput("labels", lake.get_table_uri("labels"), 1)])
    with start_run(TrackingStore.from_lake(lake.uri), plan) as run:
        run.log({"train_loss": 1.0}, 1)
        run.log_held_out(pl.DataFrame({"target": TEXT, "reference": [1.0, 2.0], "predicted": [1.5, 2.0]}))
        run.register(checkpoint)
    return lake


@pytest.fixture(scope="module")
def page(full_lake):
    return Path(try_step(ReportStage(), full_lake).result)


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    @override
    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    @override
    def handle_data(self, text):
        self.texts.append(text.strip())


def test_report_has_every_section(page):
    parsed = ParsedPage(page.read_text())
    sections = [attributes["id"] for tag, attributes in parsed.tags if tag == "section"]
    assert sections == ["shortlist", "design", "molecules", "funnel", "properties", "transport", "models", "lineage"]
    assert {"448 to 473", "1 failed", "0.000200", "MAE 0.25 on 2 held-out rows", "version 1"} <= set(parsed.texts)


def test_report_escapes_user_text_and_has_no_external_links(page):
    parsed = ParsedPage(page.read_text())
    assert TEXT in parsed.texts
    assert "blink" not in dict(parsed.tags)
    links = [
        link for _, attributes in parsed.tags for name, link in attributes.items() if name.endswith(("src", "href"))
    ]
    assert links
    assert all(link.startswith(("#", "data:")) for link in links)


def test_funnel_and_element_counts(full_lake):
    with SqlSession(full_lake) as session:
        funnel = [
            (row["title"], row["passed_count"], row["failed_count"]) for row in contents.summarize_funnel(session)
        ]
        counts = {row["element"]: row["fraction"] * len(SMILES) for row in contents.compute_element_fractions(session)}
    assert funnel == [("Ingested", 8, 0), ("Labeled", 6, 1), ("Screened", 1, 0), ("Made into films", 1, 0)]
    assert counts == {"C": 8, "N": 2, "Cl": 1, "S": 1, "Se": 1, "Si": 1}


def test_design_summary_lists_labeled_proposals_with_parents(full_lake):
    with SqlSession(full_lake) as session:
        [design] = load_design_summaries(session)
    assert [card["smiles"] for card in design.cards] == SMILES[5::-1]
    assert [bool(card["parent_drawing"]) for card in design.cards] == [True] * 5 + [False]
    assert design.cards[0]["values"] == {"gap_ev": 3.0} and design.cards[0]["meets_goals"]


def test_report_stage_renders_again_only_after_change(lake):
    page = Path(try_step(ReportStage(), lake).result)
    assert "no rows yet" in page.read_text()
    modified_ns = page.stat().st_mtime_ns
    try_step(ReportStage(), lake)
    assert page.stat().st_mtime_ns == modified_ns
    LakeWriter(lake).add({MOLECULES: [{"molecule_id": "m", "smiles": "c1ccccc1", "source": "one", "heavy_atoms": 6}]})
    try_step(ReportStage(), lake)
    assert "one (1)" in ParsedPage(page.read_text()).texts
    assert not TrackingStore.from_lake(lake.uri).exists


def test_report_command_rejects_missing_lake_and_wrong_suffix(ocnet_command, lake):
    assert "no lake" in ocnet_command("report", "--lake", "elsewhere")[2]
    assert ".html" in ocnet_command("report", "--out", "dyes.csv")[2]
    assert ocnet_command("report")[0] == 0
    assert Path("report.html").read_text().startswith("<!doctype html>")


HOVER_SCRIPT = """<script type="module">
const map = document.getElementById("map"), card = document.getElementById("hovered"), cards = [];
while (!map.classList.contains("ready")) await new Promise(requestAnimationFrame);
for (const circle of map.children) {
  const { x, y, width, height } = circle.getBoundingClientRect();
  map.dispatchEvent(new PointerEvent("pointermove", { clientX: x + width / 2, clientY: y + height / 2 }));
  await card.querySelector("img").decode();
  cards.push([card.querySelector("code").textContent, card.querySelector("b").textContent, card.checkVisibility()]);
}
console.log(`cards:${encodeURIComponent(JSON.stringify(cards))}:end`);
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_map_shows_hovered_molecule_in_browser(page, tmp_path):
    (probe := tmp_path / "probe.html").write_text(page.read_text() + HOVER_SCRIPT)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --enable-logging=stderr" + " --no-sandbox" * (os.geteuid() == 0)
    command = ["timeout", "300", "chromium", *flags.split(), f"--user-data-dir={tmp_path}/profile", probe.as_uri()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as browser:
        console_line = next((line for line in browser.stderr if ":CONSOLE" in line), "")
        browser.terminate()
    cards = re.search("cards:(.*):end", console_line)
    assert cards, console_line
    assert sorted(json.loads(unquote(cards[1]))) == sorted([smiles, TEXT, True] for smiles in SMILES)
