"""Retrieval of measured blue emitters, unseen in training, by jobs/blue_emitters.yaml.

    python benchmarks/known_emitters.py deep4chem.csv OUTPUT_DIRECTORY

The candidates are Deep4Chem's test molecules whose emission, width and yield were measured together. A molecule is a
hit if one such measurement meets the job's goals. The job is given only their SMILES, and generates nothing.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import polars as pl
import yaml

from ocplatform.lake.store import Lake

JOB = Path(__file__).parents[1] / "jobs" / "blue_emitters.yaml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("deep4chem", type=Path, help="with the column split_molecule")
    parser.add_argument("output_directory", type=Path)
    options, run_arguments = parser.parse_known_args()
    steps = yaml.safe_load(JOB.read_text())["steps"]
    goals = steps["shortlist"]["goals"]
    rows = (
        pl.read_csv(options.deep4chem, infer_schema_length=None).filter(split_molecule="test").drop_nulls(list(goals))
    )
    meets = pl.all_horizontal(pl.col(name).is_between(g.get("min", 0), g.get("max", 1e9)) for name, g in goals.items())
    measured = rows.group_by("smiles", maintain_order=True).agg(hit=meets.any(), emission_nm="emission_nm")
    options.output_directory.mkdir(parents=True, exist_ok=True)
    measured.select("smiles").write_csv(candidates := options.output_directory.resolve() / "candidates.csv")

    lake = options.output_directory / "lake"
    command = [Path(sys.executable).with_name("ocnet"), "run", JOB, "--lake", lake, f"--set=ingest.path={candidates}"]
    subprocess.run([*command, *(f"--only={step}" for step in steps if step != "generate"), *run_arguments], check=True)

    ranks = Lake.open(lake).query("""
        SELECT step, rank, min(position) - 1 AS row FROM (
            FROM shortlists QUALIFY edition = max(edition) OVER (PARTITION BY step)
        ) JOIN origins USING (molecule_id) GROUP BY ALL
    """)
    ranked = ranks.join(measured.with_row_index("row"), "row").sort("rank")
    print(f"\n{measured['hit'].sum()} hits among {len(measured)} candidates")
    for step, size in (("promising", 200), ("promising", 24), ("shortlist", 24), ("shortlist", 10)):
        top = ranked.filter(pl.col("rank") <= size, step=step)
        blue = top["emission_nm"].list.eval(pl.element().is_between(430, 490)).list.any().sum()
        random_hit_count = len(top) * measured["hit"].mean()
        hits = f"{top['hit'].sum()} hits ({random_hit_count:.1f} at random)"
        print(f"first {len(top)} of {step}: {hits}, {blue} emit at 430-490 nm")


if __name__ == "__main__":
    main()
