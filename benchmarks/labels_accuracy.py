"""The correlation of a level of `ocnet label` with OCELOT's DFT values, on a sample of its test molecules.

python benchmarks/labels_accuracy.py ocelot.csv LEVEL COUNT [MAX_HEAVY_ATOM_COUNT]
"""

import sys

import polars as pl

from ocnet.chem.molecule import parse_smiles
from ocnet.errors import ItemError
from ocnet.workflows.label import label


def is_within_size(smiles: str, heavy_atoms: int) -> bool:
    try:
        return parse_smiles(smiles).heavy_atom_count <= heavy_atoms
    except ItemError:
        return True  # kept, to be counted among the failures


def main(ocelot: str, level: str, count: str, heavy_atoms: str = "") -> None:
    rows = pl.read_csv(ocelot).filter(split_molecule="test")
    if heavy_atoms:
        rows = rows.filter([is_within_size(smiles, int(heavy_atoms)) for smiles in rows["smiles"]])
    table = label(rows.sample(int(count), seed=0), level=level, workers=1)
    print(level, dict(table["status"].value_counts().rows()))
    pairs = [(name, f"input_{name}") for name in rows.columns if name.endswith("_ev") and f"input_{name}" in table]
    for column, reference_column in [*pairs, ("gap_ev", "input_s0s1_ev")]:
        error = pl.col(column) - pl.col(reference_column)
        figures = table.drop_nulls([column, reference_column]).select(
            r=pl.corr(column, reference_column), mae=error.abs().mean(), bias=error.mean()
        )
        print(
            f"  {column} against {reference_column}: r = {{:.2f}}, MAE {{:.3f}} eV, mean error {{:+.3f}} eV".format(
                *figures.row(0)
            )
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
