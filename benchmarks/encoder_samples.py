"""Generated molecules as `Samples`, the input of the encoder's benchmarks.

    python benchmarks/encoder_samples.py FILE --molecules 1024

The file lets those benchmarks run on a machine that has no chemistry stack.
"""

import argparse
from pathlib import Path

from ocnet.chem.generation.candidates import generate_candidates
from ocnet.chem.generation.settings import GenerationSettings
from ocnet.chem.molecule import Molecule
from ocnet.learn.features.molecules import featurize_molecule
from ocnet.learn.features.spec import FeatureSpec
from ocnet.model.samples import Samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--molecules", type=int, default=1024)
    parser.add_argument("--heavy-atoms-only", action="store_true", help="as the presets other than `paper` read them")
    options = parser.parse_args()
    spec = FeatureSpec(inputs="geometry", hydrogens=not options.heavy_atoms_only)
    molecules = generate_candidates(GenerationSettings(), 0, options.molecules)
    samples = Samples.concatenate([featurize_molecule(Molecule(molecule.smiles), spec) for molecule in molecules])
    options.file.write_bytes(samples.to_bytes())
    counts = samples.atom_counts
    print(f"{len(samples)} molecules of {counts.min()} to {counts.max()} atoms, {counts.mean():.0f} on average")


if __name__ == "__main__":
    main()
