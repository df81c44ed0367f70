"""Throughput of `ocnet.predict` from SMILES, in CPU time, workers included.

    python benchmarks/prediction_speed.py FILE.csv [--model optical] [--peer DIRECTORY] [--predictions FILE.parquet]

The sample is random distinct molecules of FILE; `--fast` gets 20 times as many. The fixed cost of a call (imports,
weights, worker start) is measured on one molecule and subtracted.

`--peer` names the directory that holds `unimol_tools`, which runs with its defaults and random weights, and stops at
its vectors. `--predictions` saves the default mode's predictions, or compares them with that file if it exists: run
the script first with another version of OCNet on PYTHONPATH.
"""

import argparse
import contextlib
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl

import ocnet


def measure_cpu_time_s[Result](function: Callable[[list[str]], Result], smiles: list[str]) -> tuple[float, Result]:
    """Return the CPU time for each of `smiles` without the fixed cost of a call, and the result of `function`."""

    def time_call(subset: list[str]) -> tuple[float, Result]:
        start_s = sum(os.times()[:4])
        result = function(subset)
        return sum(os.times()[:4]) - start_s, result

    time_call(["c1ccccc1"])
    (total_s, result), (fixed_s, _) = time_call(smiles), time_call(["c1ccccc1"])
    return (total_s - fixed_s) / len(smiles), result


def measure_peer_s(directory: Path, smiles: list[str]) -> float:
    """Return the CPU time for each of `smiles` of the `unimol_tools` in `directory`."""
    from unimol_peer import write_random_weights

    sys.path.append(str(directory.absolute()))
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):  # The peer writes log files.
        from unimol_tools import UniMolRepr

        weights = write_random_weights(Path(scratch))  # With these paths it downloads nothing.
        peer = UniMolRepr(pretrained_model_path=str(weights), pretrained_dict_path=str(weights.with_name("dict.txt")))
        return measure_cpu_time_s(peer.get_repr, smiles)[0]


def print_changes(previous: pl.DataFrame, current: pl.DataFrame) -> None:
    """Print how far each prediction in `current` is from `previous`, as a fraction of the previous interval's width."""
    for name in (column.removesuffix("_lo") for column in previous.columns if column.endswith("_lo")):
        changes = (current[name] - previous[name]).abs() / (previous[f"{name}_hi"] - previous[f"{name}_lo"])
        print(
            f"{name:20} mean {changes.mean():.4f}, maximum {changes.max():.4f} of the interval, {changes.count()} rows"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", nargs="+", default=["electronic", "optical"])
    parser.add_argument("--molecules", type=int, default=100)
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--predictions", type=Path)
    options = parser.parse_args()
    distinct = pl.read_csv(options.file, columns=["smiles"])["smiles"].unique().sort()
    large_sample = distinct.shuffle(seed=0).head(20 * options.molecules).to_list()
    small_sample = large_sample[: options.molecules]

    predict = partial(ocnet.predict, models=options.model, workers=1)
    times_s = {"ocnet --fast": measure_cpu_time_s(partial(predict, fast=True), large_sample)[0]}
    times_s["ocnet"], predictions = measure_cpu_time_s(predict, small_sample)
    if options.peer:
        times_s["unimol_tools"] = measure_peer_s(options.peer, small_sample)
    for name, time_s in times_s.items():
        print(f"{name:14}{1000 * time_s:8.1f} ms a molecule")
    if options.predictions and options.predictions.exists():
        print_changes(pl.read_parquet(options.predictions), predictions)
    elif options.predictions:
        predictions.write_parquet(options.predictions)


if __name__ == "__main__":
    main()
