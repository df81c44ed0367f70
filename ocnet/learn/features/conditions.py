"""The inputs of a row other than its structure: the solvent and the user's feature columns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdMolDescriptors

from ocnet.arrays import Array
from ocnet.chem.molecule import parse_smiles
from ocnet.chem.solvents import FILM, GAS, get_solvent_properties, resolve_solvent, split_solvent_mixture
from ocnet.errors import InputError, ItemError
from ocnet.learn.features.molecules import featurize_molecule
from ocnet.learn.features.spec import SOLVENT_FEATURES, FeatureSpec
from ocnet.model.samples import Samples


def validate_solvent(text: str) -> str:
    """Return the canonical form of `text`, a solvent given for all rows, or raise `InputError` if it is unusable."""
    try:
        return resolve_solvent(text, "")
    except ItemError as error:
        raise InputError(f"`solvent` is not usable: {error}.") from None


def append_condition_features(
    samples: Samples, spec: FeatureSpec, solvents: Sequence[str | None] | None, column_values: Array
) -> Samples:
    """Return `samples` with the atoms and descriptors of their solvents, followed by the user's feature columns.

    A mixture has the volume-weighted descriptors of its components and the atoms of the largest one.

    Args:
        samples: The solutes.
        spec: The spec that `samples` follow.
        solvents: Each sample's canonical solvent, with None where unknown; or None for a model without solvent input.
        column_values: (samples, columns) values of the user's feature columns.
    """
    features = [samples.features, column_values]
    if solvents is not None:
        distinct = {solvent: index for index, solvent in enumerate(dict.fromkeys(solvents))}
        descriptors = np.array([_compute_solvent_descriptors(solvent) for solvent in distinct])
        features.insert(1, descriptors[[distinct[solvent] for solvent in solvents]])
        molecular = [solvent for solvent in distinct if solvent and solvent not in (GAS, FILM)]
        if molecular:
            blocks = Samples.concatenate([_featurize_solvent(solvent, spec.second_block_spec) for solvent in molecular])
            block_indices = {solvent: index for index, solvent in enumerate(molecular)}
            samples = samples.append_solvents(
                blocks, np.array([block_indices.get(solvent or "", -1) for solvent in solvents])
            )
    return replace(samples, features=np.hstack(features, dtype=np.float32))


@lru_cache(maxsize=4096)
def _featurize_solvent(solvent: str, spec: FeatureSpec) -> Samples:
    main_smiles, _ = split_solvent_mixture(solvent)[0]
    return featurize_molecule(parse_smiles(main_smiles), spec)


@lru_cache(maxsize=4096)
def _compute_solvent_descriptors(solvent: str | None) -> Array:
    if solvent is None:
        return np.full(len(SOLVENT_FEATURES), np.nan)
    components, fractions = zip(*split_solvent_mixture(solvent), strict=True)
    return np.average([_compute_pure_solvent_descriptors(component) for component in components], 0, fractions)


def _compute_pure_solvent_descriptors(solvent: str) -> list[float]:
    values = {"film": float(solvent == FILM)}
    if properties := get_solvent_properties(solvent):
        polarity_kcal_mol, permittivity, refractive_index = properties
        values["solvent_polarity"] = polarity_kcal_mol
        values["solvent_reaction_field"] = (permittivity - 1) / (2 * permittivity + 1)
        values["solvent_polarisability"] = (refractive_index**2 - 1) / (2 * refractive_index**2 + 1)
    if solvent not in (GAS, FILM):
        graph = Chem.MolFromSmiles(solvent)
        atoms = [atom for atom in graph.GetAtoms() if atom.GetAtomicNum() > 1]
        values["solvent_size"] = np.log(len(atoms))
        values["solvent_log_p"] = np.arcsinh(rdMolDescriptors.CalcCrippenDescriptors(graph)[0])
        values["solvent_donors"] = rdMolDescriptors.CalcNumLipinskiHBD(graph) / len(atoms)
        values["solvent_acceptors"] = rdMolDescriptors.CalcNumLipinskiHBA(graph) / len(atoms)
        values["solvent_aromatic"] = sum(atom.GetIsAromatic() for atom in atoms) / len(atoms)
        values["solvent_halogens"] = sum(atom.GetAtomicNum() in (9, 17, 35, 53) for atom in atoms) / len(atoms)
    return [values.get(name, np.nan) for name in SOLVENT_FEATURES]
