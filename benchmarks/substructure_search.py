"""The time of `ocnet sql` for substructure searches of a million molecules, compared with RDKit on a sample.

    python benchmarks/substructure_search.py DIRECTORY [--rows 1000000]

The lake is that of report_size.py, whose rows repeat 3,000 generated molecules. The search caches no result, so the
repeats do not speed it up.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

from rdkit import Chem
from report_size import fill_lake

from ocplatform.lake.store import Lake

PATTERNS = ("c1ccsc1", "C1=CC=CS1", "c1ccc2c(c1)nc1ccccc12", "[Ir]", "C#N")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    lake = Lake.create(options.directory / "lake")
    if not lake.load_table("molecules"):
        fill_lake(lake, options.rows)
    for pattern in PATTERNS:
        sql = f"SELECT count(*) FROM molecules WHERE has_substructure(smiles, '{pattern}')"
        start_time, start_cpu_s = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        output = subprocess.check_output(
            [Path(sys.executable).with_name("ocnet"), "sql", sql, "--lake", lake.uri], text=True
        )
        cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_cpu_s
        print(f"{pattern}: {output.split()[-1]} matches in {time.monotonic() - start_time:.1f} s, {cpu_s:.1f} CPU-s")

    sample, query = lake.query("SELECT smiles FROM molecules LIMIT 3000")["smiles"], Chem.MolFromSmarts(PATTERNS[0])
    start_cpu_s = time.thread_time()
    for smiles in sample:
        Chem.MolFromSmiles(smiles).HasSubstructMatch(query)
    cpu_s = (time.thread_time() - start_cpu_s) * options.rows / len(sample)
    print(f"RDKit, extrapolated from {len(sample)} rows: {cpu_s:.0f} CPU-s")


if __name__ == "__main__":
    main()
