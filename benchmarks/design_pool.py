"""Active learning on a fixed pool: the fraction of the top 1% found with five batches of 100 labels.

python benchmarks/design_pool.py DATA_DIRECTORY/computed/tartarus_opv.csv --seeds 0 1 2

All methods start from the same 100 random molecules. The peers are a greedy random forest on Morgan counts, and that
forest with `design`'s descriptors added. One descriptor is the SA score, which is a term of this objective.
"""

import argparse
from pathlib import Path
from time import process_time

import numpy as np
import polars as pl
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor

from ocnet.design.goals import Goal
from ocnet.design.rounds import get_candidate, propose_round
from ocnet.design.settings import DesignSettings

BATCH_SIZE, BATCH_COUNT = 100, 5


def run_design(smiles: list[str], values: np.ndarray, labeled: list[int], seed: int) -> list[int]:
    indices = {text: index for index, text in enumerate(smiles)}
    for batch in range(1, BATCH_COUNT):
        observations = pl.DataFrame({"smiles": [smiles[index] for index in labeled], "objective": values[labeled]})
        goals = [Goal("objective", direction=1)]
        proposed = propose_round(goals, observations, BATCH_SIZE, DesignSettings(), 100 * seed + batch, smiles)
        labeled = labeled + [indices[text] for text in proposed["smiles"]]
    return labeled


def run_greedy_forest(features: sparse.csr_array, values: np.ndarray, labeled: list[int], seed: int) -> list[int]:
    for _ in range(1, BATCH_COUNT):
        scores = RandomForestRegressor(random_state=seed).fit(features[labeled], values[labeled]).predict(features)
        scores[labeled] = -np.inf
        labeled = labeled + np.argsort(-scores)[:BATCH_SIZE].tolist()
    return labeled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    table = pl.read_csv(options.table).unique("smiles", keep="first", maintain_order=True)
    smiles, values = table["smiles"].to_list(), table[:, 1].to_numpy()
    is_top = values >= np.quantile(values, 0.99)
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    counts = sparse.csr_array(
        np.array([generator.GetCountFingerprintAsNumPy(Chem.MolFromSmiles(s)) for s in smiles], "f")
    )
    descriptors = pl.DataFrame([get_candidate(text).descriptors for text in smiles]).fill_null(0).to_numpy()
    extended = sparse.hstack([counts, sparse.csr_array(descriptors)], format="csr", dtype="f")
    methods = {
        "design": lambda labeled, seed: run_design(smiles, values, labeled, seed),
        "forest": lambda labeled, seed: run_greedy_forest(counts, values, labeled, seed),
        "forest with descriptors": lambda labeled, seed: run_greedy_forest(extended, values, labeled, seed),
    }
    for name, method in methods.items():
        start_s, fractions = process_time(), []
        for seed in options.seeds:
            first_batch = np.random.default_rng(seed).permutation(len(smiles))[:BATCH_SIZE].tolist()
            fractions.append(is_top[method(first_batch, seed)].sum() / is_top.sum())
        seconds = (process_time() - start_s) / len(options.seeds)
        print(f"{name}: {np.mean(fractions):.1%} {np.round(fractions, 3)}, {seconds:.0f} CPU-s a seed", flush=True)


if __name__ == "__main__":
    main()
