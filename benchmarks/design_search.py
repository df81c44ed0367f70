"""The search of `ocnet design`.

python benchmarks/design_search.py labels              # scaffolds that meet a narrow goal for 1,000 labels, with peers
python benchmarks/design_search.py predicted           # 50 candidates for a goal on emission and the S1–T1 gap
python benchmarks/design_search.py siblings DYES_CSV   # how often an analogue is a published sibling of its lead
"""

import argparse
import resource
import warnings
from pathlib import Path
from random import Random

import numpy as np
import polars as pl
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator
from rdkit.DataStructs import BulkTanimotoSimilarity

import ocnet
from ocnet.chem.molecule import parse_smiles
from ocnet.design.candidate import Candidate
from ocnet.design.edits import MoleculeEditor
from ocnet.design.goals import add_derived_columns, list_source_columns, meets_goals, parse_goal
from ocnet.design.rounds import get_candidate, propose_round
from ocnet.design.settings import DesignSettings
from ocnet.design.space import DesignSpace
from ocnet.errors import InputError
from ocnet.learn.uncertainty.ranking import compute_goal_probability
from ocnet.workflows.design import design_molecules

GOALS = [parse_goal(text) for text in ("s0s1_ev=2.8:3.0", "s1_t1_gap_ev=:0.5", "oscillator_strength=0.1:")]
GOAL_SCALES = (0.2, 0.2, 0.1)  # for the genetic algorithm's fitness
SETTINGS = DesignSettings(max_heavy_atoms=30, search_size=1000)
BATCH_SIZE, BATCH_COUNT = 125, 8
POPULATION_SIZE, OFFSPRING_COUNT = 100, 50
NEAR_SIMILARITY = 0.7


def compute_labels(smiles: list[str]) -> pl.DataFrame:
    return ocnet.label(smiles, level="fast", workers=1).select("smiles", *list_source_columns(GOALS))


def run_design(seed: int) -> pl.DataFrame:
    labels = pl.DataFrame()
    for batch in range(BATCH_COUNT):
        proposed = propose_round(GOALS, labels, BATCH_SIZE, SETTINGS, 100 * seed + batch)
        labels = pl.concat([labels, compute_labels(proposed["smiles"].to_list())], how="diagonal")
    return labels


def run_screen(seed: int) -> pl.DataFrame:
    """Label the best of as many generated molecules as `design` scores, by `electronic`, which has S1 and T1 only."""
    generated, _ = DesignSpace(SETTINGS).sample_starts(BATCH_COUNT * SETTINGS.search_size, Random(seed))
    predictions = add_derived_columns(ocnet.predict([c.smiles for c in generated], "electronic", fast=True, workers=1))
    chance = np.ones(len(predictions))
    for goal in GOALS[:2]:
        estimates = (predictions[goal.column + suffix].to_numpy() for suffix in ("", "_lo", "_hi"))
        chance *= compute_goal_probability(*estimates, goal.minimum, goal.maximum)
    best = np.argsort(-np.nan_to_num(chance))[: BATCH_COUNT * BATCH_SIZE]
    return compute_labels(predictions["smiles"].gather(best).to_list())


def run_genetic_algorithm(seed: int) -> pl.DataFrame:
    """Evolve the fittest labeled molecules, with the mutations, crossover and rules that `design` uses."""
    rng, space = Random(seed), DesignSpace(SETTINGS)
    editor = MoleculeEditor(rng)
    labels = compute_labels([c.smiles for c in space.sample_starts(3 * POPULATION_SIZE, rng)[0][:POPULATION_SIZE]])
    while len(labels) < BATCH_COUNT * BATCH_SIZE:
        distance = pl.sum_horizontal(
            pl.max_horizontal(goal.minimum - pl.col(goal.column), pl.col(goal.column) - goal.maximum, 0) / scale
            for goal, scale in zip(GOALS, GOAL_SCALES, strict=True)
        )
        ranked = add_derived_columns(labels.drop_nulls().reverse()).with_columns(distance=distance)
        population = ranked.sort("distance", maintain_order=True).head(POPULATION_SIZE)
        parents, weights = population["smiles"].to_list(), (1 / (0.3 + population["distance"])).to_list()
        seen, offspring = set(labels["smiles"]), []
        while len(offspring) < OFFSPRING_COUNT:
            (parent,) = rng.choices(parents, weights)
            child = editor.mutate(parent, parents)
            if child and child not in seen and space.build_candidate(child, get_candidate(parent)):
                seen.add(child)
                offspring.append(child)
        labels = pl.concat([labels, compute_labels(offspring)])
    return labels


def benchmark_labels(seeds: list[int]) -> None:
    for seed in seeds:
        for name, method in (("design", run_design), ("genetic", run_genetic_algorithm), ("screen", run_screen)):
            start_s, labels = get_cpu_time_s(), method(seed)
            hits = labels.filter(meets_goals(labels, GOALS))["smiles"]
            scaffold_count = len({get_candidate(smiles).scaffold for smiles in hits})
            print(
                f"seed {seed}, {name}: {scaffold_count} scaffolds, {len(hits)} hits of {len(labels)} labels, "
                f"{get_cpu_time_s() - start_s:.0f} CPU-s",
                flush=True,
            )


def benchmark_predicted(seeds: list[int], goals: list[str]) -> None:
    for seed in seeds:
        start_s, table = get_cpu_time_s(), design_molecules(goals, 50, seed=seed, workers=1)
        hits = table.filter("meets_goals")
        scaffold_count = len({Candidate.from_smiles(smiles).scaffold for smiles in hits["smiles"]})
        print(
            f"seed {seed}: {len(hits)} of {len(table)} meet the goals, on {scaffold_count} scaffolds, "
            f"{hits['in_domain'].sum()} in the domain, {get_cpu_time_s() - start_s:.0f} CPU-s",
            *table["smiles"],
            flush=True,
        )


def benchmark_siblings(path: Path, seeds: list[int], publication_count: int) -> None:
    """Propose 20 analogues of one dye of each publication, for the emission of another, ± 15 nm, in its solvent."""
    rows = pl.read_csv(path).filter(pl.col("solvent").str.len_chars() < 16, split_publication="test")
    rows = rows.drop_nulls(["doi", "emission_nm"]).unique("smiles", keep="first", maintain_order=True)
    publications = [group for group in rows.partition_by("doi") if len(group) >= 3]
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)

    def compute_max_similarity(first: list[str], second: list[str]) -> float:
        a, b = ([generator.GetFingerprint(Chem.MolFromSmiles(s)) for s in group] for group in (first, second))
        return max(max(BulkTanimotoSimilarity(fingerprint, b)) for fingerprint in a)

    for seed in seeds:
        rng, outcomes = Random(seed), []
        for group in rng.sample(publications, publication_count):
            lead, target = (group.row(index, named=True) for index in rng.sample(range(len(group)), 2))
            goal = f"emission_nm={target['emission_nm'] - 15}:{target['emission_nm'] + 15}"
            settings = DesignSettings((lead["smiles"],), search_size=500)
            siblings = [parse_smiles(smiles).smiles for smiles in group["smiles"] if smiles != lead["smiles"]]
            lead_similarity = compute_max_similarity([parse_smiles(lead["smiles"]).smiles], siblings)
            try:
                table = design_molecules(goal, 20, settings, solvent=target["solvent"], seed=seed, workers=1)
            except InputError as error:
                print(error)
                outcomes.append((False, False, False, lead_similarity >= NEAR_SIMILARITY))
                continue
            similarity = compute_max_similarity(table["smiles"].to_list(), siblings)
            is_near = similarity >= NEAR_SIMILARITY
            outcomes.append(
                (similarity == 1, is_near, similarity > lead_similarity, lead_similarity >= NEAR_SIMILARITY)
            )
        exact, near, closer, lead_near = np.sum(outcomes, axis=0)
        print(
            f"seed {seed}, of {len(outcomes)} publications: a sibling in {exact}, a near neighbor in {near} "
            f"(the lead is one in {lead_near}), closer than the lead in {closer}",
            flush=True,
        )


def get_cpu_time_s() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["labels", "predicted", "siblings"])
    parser.add_argument("dyes", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--goals", nargs="+", default=["emission_nm=450:470", "s1_t1_gap_ev=:0.4"])
    parser.add_argument("--publications", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    match options.benchmark:
        case "labels":
            benchmark_labels(options.seeds)
        case "predicted":
            benchmark_predicted(options.seeds, options.goals)
        case "siblings":
            benchmark_siblings(options.dyes, options.seeds, options.publications)
