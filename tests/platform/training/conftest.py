from itertools import product

import polars as pl
import pytest

RINGS = ["c1ccccc1", "c1cccs1", "c1ccco1", "c1ccncc1", "c1ccc2ccccc2c1"]


@pytest.fixture
def dyes(tmp_path):
    """A CSV file of 40 polyenes whose absorption grows with their length, and one invalid SMILES."""
    rows = [(f"{end}{'C=C' * n}{ring}", 250.0 + 40 * n) for end, n, ring in product("CN", range(4), RINGS)]
    table = pl.DataFrame([*rows, ("C1CC", 300.0)], ["smiles", "absorption_nm"], orient="row")
    splits = pl.Series(["train", "train", "valid", "test"] * 10 + ["train"])
    table.with_columns(split=splits).write_csv(tmp_path / "dyes.csv")
    return tmp_path / "dyes.csv"
