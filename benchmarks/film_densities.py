"""Densities of ten liquids against the CRC Handbook's, near room temperature. No parameter was fitted to them.

python benchmarks/film_densities.py [--molecules 48] [--duration-ps 80]
"""

import argparse
import tempfile

import polars as pl

from ocnet.workflows.film import make_films

LIQUIDS = [
    ("benzene", "c1ccccc1", 0.877),
    ("toluene", "Cc1ccccc1", 0.862),
    ("thiophene", "c1ccsc1", 1.06),
    ("pyridine", "c1ccncc1", 0.982),
    ("chlorobenzene", "Clc1ccccc1", 1.11),
    ("bromobenzene", "Brc1ccccc1", 1.50),
    ("benzonitrile", "N#Cc1ccccc1", 1.01),
    ("quinoline", "c1ccc2ncccc2c1", 1.10),
    ("furan", "c1ccoc1", 0.951),
    ("tetramethylsilane", "C[Si](C)(C)C", 0.648),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--molecules", type=int, default=48)
    parser.add_argument("--duration-ps", type=float, default=80)
    options = parser.parse_args()
    liquids = pl.DataFrame(LIQUIDS, ["name", "smiles", "measured"], orient="row")
    with tempfile.TemporaryDirectory() as directory:
        films = make_films(liquids, f"{directory}/film", molecules=options.molecules, duration_ps=options.duration_ps)
    films = films.with_columns(error_percent=100 * (pl.col("density_g_cm3") / pl.col("measured") - 1))
    print(films.select("name", "measured", "density_g_cm3", "error_percent", "status"))
    print(f"mean absolute error: {films['error_percent'].abs().mean():.1f}%")


if __name__ == "__main__":
    main()
