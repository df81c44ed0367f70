"""The loader that `mlflow.pyfunc.load_model` imports. Every registered model stores this module's import path."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

from ocnet.learn.metadata import find_metadata
from ocnet.workflows.embed import embed
from ocnet.workflows.predict import predict


@dataclass(frozen=True)
class _PyfuncModel:
    directory: Path

    def predict(self, model_input: Any) -> pd.DataFrame:
        """Return the table of `ocnet predict` for `model_input`, or that of `ocnet embed` if the model is an encoder.

        `model_input` is a SMILES, a list of SMILES or a table. Missing results are nulls: NaN is not valid JSON.
        """
        if isinstance(model_input, str):
            model_input = [model_input]  # A list item is never read as the name of a file on the server.
        rows = pl.DataFrame(model_input) if isinstance(model_input, pd.DataFrame | dict) else list(model_input)
        result = (predict if find_metadata(self.directory) else embed)(rows, self.directory)
        return result.fill_nan(None).to_pandas(use_pyarrow_extension_array=True)


def _load_pyfunc(directory: str) -> _PyfuncModel:
    return _PyfuncModel(Path(directory))
