"""The size and CPU time of `ocnet report` on a lake of a million molecules, each with a label and a prediction.

    python benchmarks/report_size.py DIRECTORY

The rows repeat 3,000 generated molecules of the default sizes under new ids, with random values.
"""

import argparse
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

from ocnet.chem.generation.candidates import generate_candidates
from ocnet.chem.generation.settings import GenerationSettings
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.store import Lake
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MOLECULES
from ocplatform.lake.tables.predictions import PREDICTIONS

PROPERTIES = ("gap_ev", "homo_ev", "s0s1_ev", "s0t1_ev", "hole_reorg_ev", "electron_reorg_ev")


def fill_lake(lake: Lake, row_count: int) -> None:
    """Add `row_count` molecules, labels and predictions to `lake`."""
    random = np.random.default_rng(0)
    ids = pl.DataFrame({"molecule_id": pl.int_range(row_count, eager=True).hash().cast(pl.String)})
    candidates = [tuple(candidate) for candidate in generate_candidates(GenerationSettings(), 0, 3000)]
    distinct = pl.DataFrame(candidates, ["smiles", "family", "heavy_atoms", "mol_weight"], orient="row")
    molecules = ids.hstack(distinct.sample(row_count, with_replacement=True, seed=0)).with_columns(
        source=pl.lit("generated")
    )
    values = {name: random.normal(3, 0.5, row_count) for name in PROPERTIES}
    labels = ids.with_columns(structure_id="molecule_id", method=pl.lit("gfn2-xtb"), **values)
    predictions = ids.with_columns(method=pl.lit("model"), property=pl.lit("gap_ev"), value=values["gap_ev"])
    LakeWriter(lake).add(
        {MOLECULES: molecules.to_arrow(), LABELS: labels.to_arrow(), PREDICTIONS: predictions.to_arrow()}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    lake, page = Lake.create(options.directory / "lake"), options.directory / "report.html"
    if not lake.load_table(MOLECULES.name):
        fill_lake(lake, options.rows)
    subprocess.run([Path(sys.executable).with_name("ocnet"), "report", "--lake", lake.uri, "--out", page], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{page.stat().st_size / 1e6:.1f} MB in {usage.ru_utime + usage.ru_stime:.0f} CPU-s")


if __name__ == "__main__":
    main()
