"""Scores and predictions of a fine-tuned model on the rows that it was not trained on."""

import numpy as np
import polars as pl

from ocnet.arrays import IntArray
from ocnet.learn.data.dataset import Dataset
from ocnet.learn.data.splits import TEST
from ocnet.learn.prediction.predictor import Predictions, Predictor
from ocnet.learn.training.parent import ParentCheckpoint
from ocnet.learn.training.scores import METRIC_NAMES, compute_mae, compute_scores
from ocnet.learn.training.tree_baseline import predict_with_trees

_SCORE_SCHEMA = {"target": pl.String, "tested_on": pl.String, "rows": pl.Int64} | dict.fromkeys(
    (*METRIC_NAMES, "mean_mae", "trees_mae", "parent_mae"), pl.Float64
)


def evaluate_held_out(
    dataset: Dataset,
    predictor: Predictor,
    validation_rows: IntArray,
    validation_predictions: Predictions,
    parent: ParentCheckpoint | None,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Evaluate `predictor` on the test rows of `dataset`, or by `validation_predictions` for `validation_rows`.

    Returns:
        The scores of each target, beside the MAE of the training mean, of boosted trees and of `parent`; and one row
        for each held-out value, with `row`, `target`, `reference`, `predicted`, `lo` and `hi`.
    """
    rows, predictions = validation_rows, validation_predictions
    tested_on = "cross-validation" if dataset.fold_count > 1 else "validation"
    if dataset.has_test_rows:
        rows, tested_on = np.flatnonzero(dataset.folds == TEST), "test"
        predictions = predictor.predict(dataset.samples.take(rows))

    parent_values = parent.predict_shared_targets(dataset, rows) if parent else {}
    training_means = np.nanmean(dataset.values[dataset.get_training_mask()], axis=0)
    tree_values = np.empty_like(predictions.values)
    for fold in np.unique(dataset.folds[rows]).tolist():
        in_fold = dataset.folds[rows] == fold
        training_mask = dataset.get_training_mask(None if fold == TEST else fold)
        tree_values[in_fold] = predict_with_trees(dataset, training_mask, rows[in_fold])
    scores = []
    for index, name in enumerate(dataset.metadata.target_names):
        reference = dataset.values[rows, index]
        metrics = compute_scores(
            reference, predictions.values[:, index], predictions.lows[:, index], predictions.highs[:, index]
        )
        baseline_errors = {
            "mean_mae": compute_mae(reference, training_means[index]),
            "trees_mae": compute_mae(reference, tree_values[:, index]),
            "parent_mae": compute_mae(reference, parent_values[name]) if name in parent_values else None,
        }
        scores.append({"target": name, "tested_on": tested_on, **metrics, **baseline_errors})
    return pl.DataFrame(scores, _SCORE_SCHEMA), _build_parity_table(dataset, rows, predictions)


def _build_parity_table(dataset: Dataset, rows: IntArray, predictions: Predictions) -> pl.DataFrame:
    names = dataset.metadata.target_names
    return pl.DataFrame(
        {
            "row": np.repeat(dataset.row_numbers[rows], len(names)),
            "target": list(names) * len(rows),
            "reference": dataset.values[rows].ravel(),
            "predicted": predictions.values.ravel(),
            "lo": predictions.lows.ravel(),
            "hi": predictions.highs.ravel(),
        }
    ).drop_nans("reference")
