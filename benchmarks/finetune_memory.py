"""Peak memory of `ocnet.finetune` on a large table.

    python benchmarks/finetune_memory.py DATA/deep4chem.csv --rows 200000

Every row counts as a distinct structure, but its features are a copy of those of one of 500 molecules of the file, so
that the run does not spend its time on featurization. Training stops after 50 steps, by when it has allocated its
memory. Everything else is the real code path.
"""

import argparse
import pickle
import resource
import tempfile
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

from ocnet.learn.settings import DataSettings, FinetuneSettings
from ocnet.model.data.stream import BatchStream
from ocnet.workers import WorkerPool
from ocnet.workflows.finetune import finetune

TEMPLATE_COUNT = 500
STEP_COUNT = 50


class ReplicatingPool(WorkerPool):
    """Featurizes the first `TEMPLATE_COUNT` items, and returns copies of the results for all."""

    def map(self, function, items, timeout_s):
        outcomes = super().map(function, items[:TEMPLATE_COUNT], timeout_s)
        templates = [pickle.dumps(outcome) for outcome in outcomes if isinstance(outcome, tuple)]
        for index, template in zip(range(len(items)), cycle(templates)):
            yield pickle.loads(template)[0], str(index)


class TruncatedStream(BatchStream):
    """Ends after `STEP_COUNT` batches."""

    def iter_batches(self, first_step):
        return islice(super().iter_batches(first_step), STEP_COUNT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--preset", default="tiny")
    options = parser.parse_args()
    molecules = pl.read_csv(options.file)["smiles"].unique().sort().sample(TEMPLATE_COUNT, seed=0, shuffle=True)
    generator = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "smiles": [*molecules, *(f"[{index}CH4]" for index in range(options.rows - TEMPLATE_COUNT))],
            "solvent": generator.choice(["toluene", "DCM", "methanol"], options.rows),
            "y": generator.normal(size=options.rows),
        }
    )
    with (
        tempfile.TemporaryDirectory() as directory,
        patch("ocnet.workflows.finetune.WorkerPool", ReplicatingPool),
        patch("ocnet.model.loop.BatchStream", TruncatedStream),
    ):
        data, settings = DataSettings(("y",), inputs="graph"), FinetuneSettings(options.preset, epochs=1, batch_size=64)
        finetune(table, data, Path(directory, "model"), settings=settings, workers=1)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    peak_gb = usage.ru_maxrss * 1024 / 1e9
    print(f"{options.rows:,} rows: peak {peak_gb:.2f} GB, {usage.ru_utime + usage.ru_stime:.0f} CPU s")


if __name__ == "__main__":
    main()
