"""The sample of one molecule. The engines are imported on first use, so that graph-only workers start quickly."""

from typing import TYPE_CHECKING

import numpy as np
from rdkit import Chem

from ocnet.arrays import Array, IntArray
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import Molecule
from ocnet.learn.features.graph_descriptors import compute_graph_features
from ocnet.learn.features.spec import FeatureSpec
from ocnet.model.samples import Samples

if TYPE_CHECKING:
    from ocnet.quantum.labeling.properties import QuantumLabel

# Columns with these suffixes span orders of magnitude, so the network reads their square roots.
_SKEWED_SUFFIXES = ("_weight", "_strength", "_change", "_debye", "_angstrom")


def compute_fast_label(molecule: Molecule, start: Geometry | None = None) -> QuantumLabel:
    """Return the GFN2 single-point label of `molecule` at `start`, or at a generated conformer."""
    from ocnet.quantum.labels import LabelSettings, label

    return label(molecule, LabelSettings("fast"), start)


def featurize_molecule(
    molecule: Molecule, spec: FeatureSpec, label: QuantumLabel | None = None, geometry: Geometry | None = None
) -> Samples:
    """Return the sample of `molecule`, computing whatever `spec` needs beyond the given `label` and `geometry`.

    Raises:
        ItemError: Conformer generation or the GFN2 calculation failed.
    """
    if spec.inputs == "xtb":
        label = label or compute_fast_label(molecule, geometry)
        return build_sample(molecule, spec, label.geometry, label)
    if spec.inputs == "geometry":
        from ocnet.chem.conformer import embed

        return build_sample(molecule, spec, label.geometry if label else geometry or embed(molecule))
    return build_sample(molecule, spec)


def build_sample(
    molecule: Molecule, spec: FeatureSpec, geometry: Geometry | None = None, label: QuantumLabel | None = None
) -> Samples:
    """Pack `molecule` into the columns of `spec`, with NaN in those that need a missing `geometry` or `label`."""
    graph, columns = compute_graph_features(molecule), spec.columns
    hydrogen_bonds = _find_bonds_to_hydrogens(molecule) if spec.hydrogens else np.empty((0, 2), int)
    heavy_atom_count = len(graph.atomic_numbers)
    atom_count = heavy_atom_count + len(hydrogen_bonds)

    elements, atom_types = np.ones(atom_count, int), np.zeros((atom_count, len(columns.atom_types)), int)
    elements[:heavy_atom_count], atom_types[:heavy_atom_count] = graph.atomic_numbers, np.transpose(graph.atom_types)
    atom_values = np.full((atom_count, len(columns.atom_values)), np.nan)
    molecule_values = np.full(len(columns.molecule_values), np.nan)
    if label is not None:
        atom_values = np.transpose(
            [_reduce_skew(name, label.atom_properties[name][:atom_count]) for name in columns.atom_values]
        )
        descriptors = _compute_tight_binding_descriptors(label)
        molecule_values = np.array([_reduce_skew(name, descriptors[name]) for name in columns.molecule_values])
    return Samples.one(
        elements,
        None if geometry is None else geometry.positions_angstrom[:atom_count],
        atom_types=atom_types,
        atom_values=atom_values,
        bonds=np.vstack([graph.bonds, hydrogen_bonds]),
        bond_types=np.append(graph.bond_types, np.zeros(len(hydrogen_bonds), int)),
        molecule_values=molecule_values,
        features=[graph.descriptors.get(name, np.nan) for name in columns.features],
    )


def _compute_tight_binding_descriptors(label: QuantumLabel) -> dict[str, float]:
    """Return the properties of `label`, with the differences and sums that Sahu et al. use for solar cells."""
    values, atom_values = label.properties, label.atom_properties
    return values | {
        "homo_spacing_ev": values["homo_ev"] - values["homo_minus_1_ev"],
        "lumo_spacing_ev": values["lumo_plus_1_ev"] - values["lumo_ev"],
        "homo_spacing_2_ev": values["homo_ev"] - values["homo_minus_2_ev"],
        "lumo_spacing_2_ev": values["lumo_plus_2_ev"] - values["lumo_ev"],
        "s1s2_ev": values["s0s2_ev"] - values["s0s1_ev"],
        "t1s1_ev": values["s0s1_ev"] - values["s0t1_ev"],
        "exciton_binding_ev": values["gap_ev"] - values["s0s1_ev"],
        **{name: np.sum(atom_values[name]) for name in ("homo_bond_change", "lumo_bond_change", "s1_bond_change")},
        **{f"{name}_spread": -np.log(np.sum(np.square(atom_values[f"{name}_weight"]))) for name in ("homo", "lumo")},
    }


def _find_bonds_to_hydrogens(molecule: Molecule) -> IntArray:
    first_hydrogen = molecule.heavy_atom_count
    adjacency = Chem.GetAdjacencyMatrix(molecule.graph)[:first_hydrogen, first_hydrogen:]
    return np.argwhere(adjacency) + np.array([0, first_hydrogen])


def _reduce_skew(name: str, values: Array | float) -> Array | float:
    return np.sqrt(np.abs(values)) if name.endswith(_SKEWED_SUFFIXES) else values
