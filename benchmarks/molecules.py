"""Generation and conformers, each compared with RDKit in the same run. Times are CPU time on one core.

python benchmarks/molecules.py generate --count 50000
python benchmarks/molecules.py conformers DATA_DIRECTORY
python benchmarks/molecules.py failures DATA_DIRECTORY
python benchmarks/molecules.py labelled --count 200
"""

import argparse
import random
from collections import Counter
from pathlib import Path
from time import process_time

import numpy as np
import polars as pl
from rdkit import Chem, rdBase
from rdkit.Chem import AllChem

from ocnet.chem.conformer import embed
from ocnet.chem.generation.settings import GenerationSettings
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import Molecule, from_ligands, parse_smiles
from ocnet.errors import ItemError
from ocnet.quantum.engines.gfn2 import compute_single_point
from ocnet.units import KJ_MOL_PER_EV
from ocnet.workflows.generate import generate
from ocnet.workflows.label import label

SEED = 2718
DATASET_NAMES = ("ocelot", "deep4chem", "compas1d", "opv", "PhosIrDB")


def benchmark_generation(count: int) -> None:
    """Time generation and RDKit's round trip in alternating batches, so that both run under the same load."""
    ocnet_s = rdkit_s = 0.0
    large_count = changed_count = 0
    start_s = process_time()
    for batch in generate.stream(count, GenerationSettings(seed=SEED), workers=1).batches:
        generated_s = process_time()
        rewritten = [Chem.MolToSmiles(Chem.MolFromSmiles(smiles)) for smiles in batch["smiles"]]
        ocnet_s, rdkit_s = ocnet_s + generated_s - start_s, rdkit_s + process_time() - generated_s
        large_count += (batch["heavy_atoms"] > 50).sum()
        changed_count += (batch["smiles"] != pl.Series(rewritten)).sum()
        start_s = process_time()
    print(f"{count} molecules: {1e3 * ocnet_s / count:.2f} ms each, {ocnet_s / rdkit_s:.2f} times RDKit's round trip")
    print(f"{large_count / count:.1%} have over 50 heavy atoms; {changed_count} change when rewritten")


def sample_structures(data_directory: Path, name: str, count: int) -> list[tuple[str, ...]]:
    columns = ["L1", "L2", "L3"] if name == "PhosIrDB" else ["smiles"]
    distinct = sorted(set(pl.read_csv(data_directory / f"{name}.csv", columns=columns).iter_rows()))
    return random.Random(SEED).sample(distinct, min(count, len(distinct)))


def load_molecule(texts: tuple[str, ...]) -> Molecule:
    return from_ligands(texts) if len(texts) == 3 else parse_smiles(texts[0])


def embed_with_rdkit(molecule: Molecule) -> np.ndarray | None:
    structure, parameters = Chem.Mol(molecule.graph), AllChem.ETKDGv3()
    parameters.randomSeed, parameters.timeout = SEED, 10
    if AllChem.EmbedMolecule(structure, parameters) < 0:
        return None
    minimize = (
        AllChem.MMFFOptimizeMolecule if AllChem.MMFFHasAllMoleculeParams(structure) else AllChem.UFFOptimizeMolecule
    )
    minimize(structure)
    return structure.GetConformer().GetPositions()


def compute_energy_kj_mol(geometry: Geometry, source: str) -> float:
    try:
        return compute_single_point(geometry).energy_ev * KJ_MOL_PER_EV
    except ItemError as error:
        print(f"{source} conformer: {error}")
        return np.inf


def benchmark_conformers(data_directory: Path, count: int) -> None:
    """Compare time and GFN2 energy with ETKDGv3 and MMFF94, or UFF where MMFF94 lacks parameters."""
    embed(parse_smiles("CCc1ccccc1"))
    organic = GenerationSettings(seed=SEED, iridium_share=0)
    groups = {
        name: [load_molecule(texts) for texts in sample_structures(data_directory, name, count)]
        for name in DATASET_NAMES[:2]
    }
    groups["generated"] = [Molecule(smiles) for smiles in generate(count // 2, organic)["smiles"]]
    for name, molecules in groups.items():
        ocnet_s, rdkit_s, energy_gains_kj_mol = [], [], []
        for molecule in molecules:
            atoms = molecule.graph.GetNumAtoms()
            start_s = process_time()
            geometry = embed(molecule)
            embedded_s = process_time()
            positions = embed_with_rdkit(molecule)
            if positions is None:
                continue
            ocnet_s.append((embedded_s - start_s, atoms))
            rdkit_s.append(process_time() - embedded_s)
            energy_gains_kj_mol.append(
                compute_energy_kj_mol(geometry.with_positions(positions), "RDKit's")
                - compute_energy_kj_mol(geometry, "OCNet's")
            )
        seconds, atoms = np.mean(ocnet_s, axis=0)
        print(
            f"{name}: {len(ocnet_s)} of {len(molecules)} embedded by RDKit, {atoms:.0f} atoms; "
            f"{1e3 * seconds:.1f} ms against {1e3 * np.mean(rdkit_s):.0f} ms ({np.mean(rdkit_s) / seconds:.1f}x); "
            f"OCNet's lower in {np.mean(np.array(energy_gains_kj_mol) > 0):.0%}, "
            f"by a median of {np.median(energy_gains_kj_mol):.0f} kJ/mol"
        )


def count_failures(data_directory: Path, count: int) -> None:
    samples = {name: sample_structures(data_directory, name, count) for name in DATASET_NAMES}
    samples["generated"] = generate(count, GenerationSettings(seed=SEED)).select("smiles").rows()
    for name, sample in samples.items():
        reasons: Counter[str] = Counter()
        for texts in sample:
            try:
                embed(load_molecule(texts))
            except ItemError as error:
                reasons[str(error)] += 1
        print(f"{name}: {reasons.total()} of {len(sample)} fail", dict(reasons))


def label_generated(count: int) -> None:
    table = label(generate(count, GenerationSettings(seed=SEED)), level="fast", workers=1)
    print(table["status"].value_counts())
    print(table.group_by("family").agg(pl.len(), min_gap_ev=pl.min("gap_ev"), median_gap_ev=pl.median("gap_ev")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["generate", "conformers", "failures", "labelled"])
    parser.add_argument("data_directory", type=Path, nargs="?", help="the directory of reference data")
    parser.add_argument("--count", type=int, default=60)
    options = parser.parse_args()
    with rdBase.BlockLogs():
        match options.benchmark:
            case "generate":
                benchmark_generation(options.count)
            case "conformers":
                benchmark_conformers(options.data_directory, options.count)
            case "failures":
                count_failures(options.data_directory, options.count)
            case "labelled":
                label_generated(options.count)
