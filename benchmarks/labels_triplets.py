"""Vertical and adiabatic T1 of `ocnet label` against adiabatic DFT energies, on a sample of aromatic molecules.

python benchmarks/labels_triplets.py adiabatic_triplets.csv COUNT

A molecule qualifies if at least 9 of its heavy atoms, and 65% of them, are aromatic.
"""

import sys

import polars as pl
from rdkit import Chem

from ocnet.workflows.label import label


def is_aromatic(smiles: str) -> bool:
    structure = Chem.MolFromSmiles(smiles)
    return bool(structure) and len(structure.GetAromaticAtoms()) >= max(9, 0.65 * structure.GetNumAtoms())


def main(path: str, count: str) -> None:
    rows = pl.read_csv(path)
    # The first sample chose the estimator, and is left out.
    rows = rows.join(rows.sample(1500, seed=0), "smiles", how="anti").sort("smiles").sample(3000, seed=1)
    table = label(rows.filter(list(map(is_aromatic, rows["smiles"]))).head(int(count)), workers=1)
    table = table.with_columns(pl.col("s0t1_adiabatic_ev").fill_nan(None)).drop_nulls("s0t1_adiabatic_ev")
    for column in "s0t1_ev", "s0t1_adiabatic_ev":
        error = pl.col(column) - pl.col("t1_adiabatic_ev")
        r, mae, bias = table.select(
            r=pl.corr(column, "t1_adiabatic_ev"), mae=error.abs().mean(), bias=error.mean()
        ).row(0)
        print(f"{column}: {len(table)} of {count}, r = {r:.2f}, MAE {mae:.3f} eV, mean error {bias:+.3f} eV")


if __name__ == "__main__":
    main(*sys.argv[1:])
