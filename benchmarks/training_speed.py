"""The training throughput of presets, with the rate of arithmetic and the fraction of time spent waiting for data.

    python benchmarks/training_speed.py SAMPLES --presets tiny small
    python benchmarks/training_speed.py SAMPLES --presets small --device cuda --options none cuda_graphs

SAMPLES is a file from `encoder_samples.py`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from ocnet.model.config import PRESETS, EncoderConfig, InputColumns, NetworkConfig, TrainSettings
from ocnet.model.device import resolve_device
from ocnet.model.examples import Examples, Shard
from ocnet.model.loop import train
from ocnet.model.objectives import Regression
from ocnet.model.samples import Samples
from ocnet.model.transfer import start_network


def count_flops_per_sample(config: EncoderConfig, samples: Samples) -> float:
    """Count the matrix products of the equations, forward and backward, without padding or recomputation."""
    tokens = samples.atom_counts + 1.0
    per_token = config.layers * config.width * (4 * config.width + 2 * config.feed_forward)
    per_pair = config.layers * 2 * config.width + config.gaussians * (config.gaussians + config.heads)
    return 6 * float(np.mean(per_token * tokens + per_pair * tokens**2))


def build_regression(config: EncoderConfig, samples: Samples) -> tuple[Regression, Examples]:
    examples = Examples(samples, np.random.default_rng(0).normal(size=(len(samples), 1)))
    category_counts = tuple(int(maximum) + 1 for maximum in samples.atom_types.max(0)) if config.bonds else ()
    return Regression(start_network(NetworkConfig(config, InputColumns(category_counts), ("y",)), examples)), examples


def parse_options(text: str) -> dict[str, bool]:
    """Turn `compile+cuda_graphs` into keyword arguments of `TrainSettings`, and `none` into no arguments."""
    return {name: True for name in text.split("+") if name != "none"}


def write_shards(examples: Examples, directory: str, shard_row_count: int) -> list[Shard]:
    # Imported here, so that the rest runs without the platform's dependencies.
    from ocplatform.lake.commit import LakeWriter
    from ocplatform.lake.samples import encode_sample
    from ocplatform.lake.sql import SqlSession
    from ocplatform.lake.store import Lake
    from ocplatform.lake.tables.features import FEATURES
    from ocplatform.training import shards

    lake, shards.SHARD_ROWS = Lake.create(directory), shard_row_count
    singles = (examples.take(slice(index, index + 1)) for index in range(len(examples)))
    rows = [
        encode_sample(single.samples) | {"feature_id": str(index), "targets": np.ravel(single.targets)}
        for index, single in enumerate(singles)
    ]
    for start in range(0, len(rows), shard_row_count):
        LakeWriter(lake).add({FEATURES: rows[start : start + shard_row_count]})
    with SqlSession(lake) as session:
        return shards.plan_shards(session, "SELECT feature_id FROM features")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=["tiny", "small", "medium"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=2, help="the last one is timed; use 4 on a GPU")
    parser.add_argument("--shard-rows", type=int, help="stream from a Delta table, in shards of this size")
    parser.add_argument("--options", nargs="+", default=["none"], help="such as compile+cuda_graphs+fused_attention")
    options = parser.parse_args()
    samples, device = Samples.from_bytes(options.samples.read_bytes()), resolve_device(options.device)
    print(f"{len(samples)} samples of {samples.atom_counts.mean():.0f} atoms on average")
    for preset in options.presets:
        for flags in options.options:
            optimizer = "adamw" if preset == "paper" else "muon"
            settings = TrainSettings(options.epochs, options.batch_size, optimizer, 1e-4, **parse_options(flags))
            objective, examples = build_regression(PRESETS[preset], samples)
            with tempfile.TemporaryDirectory() as directory:
                data = write_shards(examples, directory, options.shard_rows) if options.shard_rows else examples
                first, *_, last = train(objective, data, settings, device=device)
            tflops = last.samples_per_s * count_flops_per_sample(PRESETS[preset], samples) / 1e12
            print(
                f"{preset:7} {flags:36} {last.samples_per_s:8.0f} samples/s {tflops:8.3f} TFLOP/s  "
                f"data wait {first.data_wait:.1%} in the first epoch, {last.data_wait:.1%} in the last"
            )


if __name__ == "__main__":
    main()
