"""`ocnet.embed`: the encoder's vector for each molecule or dimer of a table."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from ocnet.errors import Failure, InputError
from ocnet.io.results import ResultTable, Row
from ocnet.io.table import InputBatch, InputTable, Source, read_table
from ocnet.learn.features.entries import KIND_DETECTION_ENTRY_COUNT, FeaturizedEntry, detect_sample_kind
from ocnet.learn.features.spec import GRAPH_ONLY_SPEC, FeatureSpec
from ocnet.learn.shipped import DEFAULT_PARENT
from ocnet.learn.training.parent import ParentCheckpoint, load_parent
from ocnet.model.device import resolve_device
from ocnet.model.inference import predict
from ocnet.model.nn.network import Network
from ocnet.model.samples import Samples
from ocnet.workflows.featurization import Featurizer, iter_featurized_batches
from ocnet.workflows.rows import ResultStream, make_table_workflow

_SCHEMA: dict[str, Any] = {"embedding": pl.List(pl.Float32), "note": pl.String}


@make_table_workflow
def embed(
    source: Source,
    model: str | Path = DEFAULT_PARENT,
    fast: bool = False,
    smiles_column: str | None = None,
    workers: int | None = None,
    device: str = "cpu",
) -> ResultStream:
    """Compute an embedding vector for each row. Vectors are comparable only within one model and one mode.

    Args:
        source: A file, a SMILES, a list of SMILES or a data frame.
        model: A shipped model's name, a model directory or a Uni-Mol checkpoint.
        fast: Use the molecular graph only.
        smiles_column: The structure column, if it has no standard name.
        workers: The number of featurization processes; by default one a core.
        device: Where the encoder runs: "cpu", "cuda" or "cuda:N".

    Returns:
        The input columns, then `embedding`, `note` and `status`.

    Raises:
        InputError: The source, the model or an option is unusable.
    """
    table, checkpoint = read_table(source, smiles_column), load_parent(model)
    spec = _choose_feature_spec(table, checkpoint, fast)
    network = Network(replace(checkpoint.networks[0].config, targets=()))
    network.encoder = checkpoint.networks[0].encoder
    network.to(resolve_device(device))

    def featurize_batch(featurizer: Featurizer, batch: InputBatch) -> list[FeaturizedEntry | Failure]:
        return featurizer.featurize(batch.entries, [spec], "reject")

    def iter_batches() -> Iterator[pl.DataFrame]:
        for batch, entries in iter_featurized_batches(
            table, [spec], featurize_batch, workers, prefetch=device != "cpu"
        ):
            yield _embed_entries(network, spec, entries).join_input_columns(batch.columns)

    return ResultStream(table.row_count, iter_batches())


def _embed_entries(network: Network, spec: FeatureSpec, entries: list[FeaturizedEntry | Failure]) -> ResultTable:
    samples = [entry.samples[spec] for entry in entries if isinstance(entry, FeaturizedEntry)]
    vectors = iter(predict([network], Samples.concatenate(samples)).embeddings[0].tolist() if samples else [])
    outcomes: list[Row | Failure] = [
        entry if isinstance(entry, Failure) else {"embedding": next(vectors), "note": entry.note or None}
        for entry in entries
    ]
    return ResultTable.from_outcomes(outcomes, _SCHEMA)


def _choose_feature_spec(table: InputTable, checkpoint: ParentCheckpoint, graph_only: bool) -> FeatureSpec:
    if checkpoint.metadata:
        spec = checkpoint.metadata.feature_spec
    else:  # An encoder is pretrained on geometries, without tight-binding inputs.
        kind = detect_sample_kind(next(table.iter_batches(KIND_DETECTION_ENTRY_COUNT)).entries)
        spec = FeatureSpec(kind, "geometry", not checkpoint.networks[0].config.encoder.bonds, given_geometry=True)
    if graph_only and spec.needs_positions:
        raise InputError("Dimers and the paper's encoder need atom positions, so they cannot be used with `fast`.")
    return GRAPH_ONLY_SPEC if graph_only else spec
