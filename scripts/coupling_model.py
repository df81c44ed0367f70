"""Rebuild the shipped `coupling` model, and score it beside `fast` on molecules that neither has seen.

    python -m scripts.coupling_model export LAKE     # after `ocnet run scripts/coupling_pairs.yaml`
    python -m scripts.coupling_model train OUT
    python -m scripts.coupling_model score

`export` writes data/film_pairs.xyz.gz.
"""

import argparse
import gzip
import tempfile
from pathlib import Path

import polars as pl

import ocnet
from benchmarks.coupling_references import format_agreement
from benchmarks.xyz import format_xyz_frame
from ocnet.learn.prediction.couplings import compute_correction_factor
from ocnet.learn.prediction.predictor import load_predictor, save_predictor
from ocnet.learn.settings import DataSettings, FinetuneSettings
from ocplatform.lake.store import Lake
from ocplatform.lake.tables.films import FILM_COLUMNS, film_from_row

DATA = Path(__file__).with_name("data")
FILM_PAIRS = DATA / "film_pairs.xyz.gz"
SIDES = ("homo", "lumo")
SETTINGS = FinetuneSettings(epochs=20, members=1, learning_rate=2e-3, weight_decay=0.05)


def export_pairs(lake: Lake) -> None:
    splits = dict(pl.read_csv(DATA / "coupling_molecules.csv")["name", "split"].rows())
    frames = []
    for row in lake.query(
        f"SELECT film_id, name, {FILM_COLUMNS} FROM films JOIN origins USING (molecule_id)"
    ).to_dicts():
        film, name = film_from_row(row), row["name"]
        pairs = lake.query(f"""
            SELECT "first", "second", shift_a, shift_b, shift_c, homo_mev, lumo_mev
            FROM couplings JOIN dimers USING (dimer_id, film_id)
            WHERE film_id = '{row["film_id"]}' AND couplings.method LIKE 'pw91%' ORDER BY ALL
        """)
        frames += [
            format_xyz_frame(
                *film.dimer(a, b, shift),
                comment=f"name={name} split={splits[name]} dft_homo={homo:.2f} dft_lumo={lumo:.2f}",
                number_format=".3f",
            )
            for a, b, *shift, homo, lumo in pairs.rows()
        ]
    FILM_PAIRS.write_bytes(gzip.compress("".join(frames).encode(), mtime=0))


def train_model(output_directory: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "pairs.xyz")
        path.write_text(text := gzip.decompress(FILM_PAIRS.read_bytes()).decode())
        fast = ocnet.couple(path)
        factors = compute_correction_factor(
            *(fast[names].cast(float).to_numpy() for names in (["dft_homo", "dft_lumo"], ["homo_mev", "lumo_mev"]))
        )
        cells = (f"homo_factor={homo:.4f} lumo_factor={lumo:.4f} name=" for homo, lumo in factors)
        first, *rest = text.split("name=")
        path.write_text(first + "".join(added + piece for added, piece in zip(cells, rest, strict=True)))
        targets = tuple(f"{side}_factor" for side in SIDES)
        source = "PW91/6-31G(d) couplings, as factors on `fast`; use it through `couple --level model`"
        data = DataSettings(targets, split_column="split", inputs="xtb", source=source)
        print(ocnet.finetune(path, data, Path(directory, "model"), settings=SETTINGS).scores)
        save_predictor(load_predictor(Path(directory, "model")), output_directory, half_precision=True)


def score_levels() -> None:
    for level in ("fast", "model"):
        table = ocnet.couple(FILM_PAIRS, level)
        for split in ("valid", "test"):
            for side in SIDES:
                result, reference = table.filter(split=split)[f"{side}_mev", f"dft_{side}"].cast(float).to_numpy().T
                print(f"{level} {split} {side}: {format_agreement(result, reference)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["export", "train", "score"])
    parser.add_argument("directory", nargs="?")
    arguments = parser.parse_args()
    match arguments.action:
        case "export":
            export_pairs(Lake.open(arguments.directory))
        case "train":
            train_model(Path(arguments.directory))
        case "score":
            score_levels()


if __name__ == "__main__":
    main()
