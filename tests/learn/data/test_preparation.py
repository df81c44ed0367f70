from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from ocnet.errors import InputError, ItemError
from ocnet.io.entry import Entry
from ocnet.io.table import read_table
from ocnet.learn.data.preparation import choose_feature_spec, prepare_dataset
from ocnet.learn.settings import DataSettings
from ocnet.workers import WorkerPool

RINGS = (
    "c1ccccc1", "c1ccncc1", "c1ccsc1", "c1ccoc1", "c1cc[nH]c1", "c1cncnc1", "c1cscn1", "c1cocn1", "C1CCCCC1",
    "c1ccc2ccccc2c1", "c1ccc2ncccc2c1", "c1ccc2sccc2c1",
)  # fmt: skip


@pytest.fixture(scope="module")
def pool():
    with WorkerPool(1) as pool:
        yield pool


def prepare_rows(pool, smiles, data):
    return prepare_dataset(read_table(pl.DataFrame({"smiles": smiles, "y": range(len(smiles))})), data, pool)


@pytest.mark.parametrize(
    ("distinct_count", "hydrogens", "expected"),
    [(3000, False, "xtb"), (3001, False, "graph"), (3001, True, "geometry")],
)
def test_choose_feature_spec_depends_on_distinct_structure_count(distinct_count, hydrogens, expected):
    entries = [Entry(f"[{mass}CH4]") for mass in range(distinct_count)] * 2
    assert choose_feature_spec(entries, DataSettings(("y",)), hydrogens).inputs == expected
    assert choose_feature_spec(entries, DataSettings(("y",), inputs="xtb"), hydrogens).inputs == "xtb"


def test_choose_feature_spec_rejects_graph_inputs_for_paper_encoder():
    with pytest.raises(InputError, match="`inputs` must be geometry or xtb"):
        choose_feature_spec([Entry("C")], DataSettings(("y",), inputs="graph"), hydrogens=True)


def test_scaffold_split_keeps_derivatives_of_ring_system_in_one_fold(pool):
    smiles = [substituent + ring for ring in RINGS for substituent in ("C", "CC", "Cl", "N#C")]
    by_scaffold, _ = prepare_rows(pool, smiles, DataSettings(("y",), split="scaffold", inputs="graph"))
    by_molecule, _ = prepare_rows(pool, smiles, DataSettings(("y",), inputs="graph"))
    assert len(set(by_scaffold.groups)) == len(RINGS) and set(by_scaffold.folds) == set(range(5))
    assert all(len(set(folds)) == 1 for folds in by_scaffold.folds.reshape(-1, 4))
    assert any(len(set(folds)) > 1 for folds in by_molecule.folds.reshape(-1, 4))


def test_molecule_split_groups_stereoisomers(pool):
    smiles = [prefix + ring for ring in RINGS for prefix in ("C/C=C/", "C/C=C\\")]
    dataset, _ = prepare_rows(pool, smiles, DataSettings(("y",), inputs="graph"))
    assert len(set(dataset.groups)) == len(RINGS) and (dataset.groups[::2] == dataset.groups[1::2]).all()


def test_prepare_dataset_reports_fallback_to_graph_inputs(monkeypatch):
    def raise_convergence_error(molecule, start):
        raise ItemError("convergence", "the SCF did not converge")

    monkeypatch.setattr("ocnet.learn.features.molecules.compute_fast_label", raise_convergence_error)
    in_process_pool = SimpleNamespace(map=lambda function, entries, timeout_s: map(function, entries))
    _, problems = prepare_rows(in_process_pool, RINGS, DataSettings(("y",)))
    assert [(problem.row, problem.left_out) for problem in problems] == [(row, False) for row in range(1, 13)]
    assert problems[0].reason == "graph inputs only, because the SCF did not converge"


def test_group_column_keeps_each_group_in_one_fold(pool):
    smiles = [substituent + ring for ring in RINGS for substituent in ("C", "CC", "Cl", "N#C")]
    table = pl.DataFrame({"smiles": smiles, "y": range(48), "doi": [f"10.1/{row % 11}" for row in range(48)]})
    dataset, _ = prepare_dataset(read_table(table), DataSettings(("y",), inputs="graph", group_column="doi"), pool)
    assert len(set(zip(table["doi"], dataset.folds, strict=True))) == 11 and set(dataset.folds) == set(range(5))


def test_bounds_and_weights_reach_training_examples(pool):
    table = pl.DataFrame(
        {
            "smiles": [*RINGS, "CCO", "CCN", "CCC"],
            "emission_nm": ["500"] * 12 + [">800", "500", "500"],
            "y": [str(value) for value in range(12)] + ["<3", "1", "1"],
            "weight": [3.0] + [1.0] * 12 + [0.0, None],
        }
    )
    data = DataSettings(("emission_nm", "y"), inputs="graph", weight_column="weight")
    dataset, problems = prepare_dataset(read_table(table), data, pool)
    assert [(problem.row, problem.left_out) for problem in problems] == [(14, True), (15, True)]
    assert np.isnan(dataset.values[12]).all()
    examples = dataset.build_examples(np.ones(13, bool))
    # A wavelength above 800 nm is a photon energy below 1.55 eV.
    assert examples.targets[12] == pytest.approx([1.55, 3], abs=1e-3) and examples.bounds[12].tolist() == [-1, -1]
    assert not examples.bounds[:12].any() and examples.weights[0] == pytest.approx(3 * examples.weights[1])


def test_prepare_dataset_rejects_binary_target(pool):
    with pytest.raises(InputError, match="only 0 and 1"):
        prepare_dataset(read_table(pl.DataFrame({"smiles": RINGS, "y": [0, 1] * 6})), DataSettings(("y",)), pool)
