import inspect

import polars as pl

import ocnet
from ocnet.io.table import read_table
from ocnet.workflows.rows import map_rows


def test_map_rows_keeps_input_rows_and_columns():
    def count_atoms(entry):
        return {"atoms": entry.load()[0].graph.GetNumHeavyAtoms()}

    inputs = pl.DataFrame({"smiles": ["c1ccccc1", "c1ccc", "CO"], "status": list("abc"), "input_status": list("xyz")})
    result = pl.concat(map_rows(read_table(inputs), count_atoms, {"atoms": pl.Int32}, 60, worker_count=1).batches)
    assert result.columns == ["smiles", "input_input_status", "input_status", "atoms", "status"]
    assert result.select(pl.nth(0, 1, 2)).rows() == inputs.rows()
    assert result["atoms"].to_list() == [6, None, 2]
    assert (result["status"] == "ok").to_list() == [True, False, True]


def test_map_rows_computes_repeated_entry_once(tmp_path):
    def log_call(entry):
        with (tmp_path / "calls").open("a") as log:
            print(entry.smiles, file=log)
        return [{"length": len(entry.smiles)}] * 2

    smiles = ["CO", "CCO", "CO", "N", "CCO"]
    result = pl.concat(map_rows(read_table(smiles), log_call, {"length": pl.Int32}, 60, worker_count=1).batches)
    assert result.rows() == [(text, len(text), "ok") for text in smiles for _ in range(2)]
    assert (tmp_path / "calls").read_text().split() == ["CO", "CCO", "N"]


def test_package_exposes_workflows_and_version():
    assert {"predict", "make_films", "InputError"} <= set(dir(ocnet))
    signature = inspect.signature(ocnet.label)
    assert (signature.parameters["level"].default, signature.return_annotation) == ("xtb", pl.DataFrame)
    assert ocnet.__version__[0].isdigit()
