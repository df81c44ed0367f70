"""`ocnet label` against the `xtb` program: CPU time and agreement, from the same initial geometries.

python benchmarks/labels_speed.py ocelot.csv PATH_TO_XTB [OCELOT_COUNT] [GENERATED_COUNT]

The generated molecules are a random sample at the generator settings of `jobs/paper.yaml`. OCNet's times include
starting its worker and generating the conformers.
"""

import sys
from collections.abc import Callable
from functools import partial
from os import times

import polars as pl
from xtb_program import label_with_program

from ocnet.chem.conformer import embed
from ocnet.chem.generation.settings import GenerationSettings
from ocnet.chem.molecule import parse_smiles
from ocnet.workflows.generate import generate
from ocnet.workflows.label import label


def measure_cpu_time(compute: Callable[[], pl.DataFrame]) -> tuple[pl.DataFrame, float]:
    """Return the result of `compute`, and the CPU seconds of this process and its children."""
    start_s = sum(times()[:4])
    return compute(), sum(times()[:4]) - start_s


def compare_with_program(name: str, smiles: list[str], program: str) -> None:
    starts = [embed(parse_smiles(text)) for text in smiles]
    expected, program_s = measure_cpu_time(lambda: pl.DataFrame([label_with_program(program, s) for s in starts]))
    actual, xtb_s = measure_cpu_time(partial(label, smiles, workers=1))
    _, fast_s = measure_cpu_time(partial(label, smiles, level="fast", workers=1))
    print(f"{name}: {len(smiles)} molecules of {sum(map(len, starts)) / len(starts):.0f} atoms on average")
    print(f"  program {program_s:.1f} s, xtb {xtb_s:.1f} s ({program_s / xtb_s:.1f}x), ", end="")
    print(f"fast {fast_s:.1f} s ({program_s / fast_s:.0f}x), failed {(actual['status'] != 'ok').sum()}")
    for column in expected.columns:
        errors_mev = 1000 * (actual[column] - expected[column])
        print(f"  {column}: median |Δ| {errors_mev.abs().median():.1f} meV, ", end="")
        print(f"{(errors_mev.abs() < 10).sum()} within 10 meV; Δ {errors_mev.round(0).to_list()}", flush=True)


def main(ocelot: str, program: str, ocelot_count: str = "20", generated_count: str = "8") -> None:
    compare_with_program("OCELOT", pl.read_csv(ocelot)["smiles"].sample(int(ocelot_count), seed=0).to_list(), program)
    generated = generate(300, GenerationSettings(seed=0), workers=1)["smiles"]
    compare_with_program("generated", generated.sample(int(generated_count), seed=0).to_list(), program)


if __name__ == "__main__":
    main(*sys.argv[1:])
