"""The input columns of a model. This module imports no chemistry library, so training does not need one."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Literal, Self, get_args

from ocnet.errors import InputError
from ocnet.model.config import EncoderConfig, InputColumns, NetworkConfig

# Increment this when the definition of an input changes. Lakes and models store it in `FeatureSpec.name`.
FEATURE_VERSION = 1

SampleKind = Literal["molecule", "dimer"]
FeatureLevel = Literal["graph", "geometry", "xtb"]

# The category count of each atom type column. Column names are stored in `model.json`.
ATOM_TYPES = {
    "hydrogens": 4, "degree": 6, "charge": 3, "pi_electrons": 4, "aromatic": 2, "rings": 4, "smallest_ring": 6,
    "huckel_homo": 9, "huckel_lumo": 9, "huckel_charge": 9,
}  # fmt: skip
ATOM_VALUES = (
    "charge", "homo_weight", "lumo_weight", "hole_weight", "electron_weight",
    "homo_bond_change", "lumo_bond_change", "s1_bond_change",
)  # fmt: skip

# The paper's four sets of expert features.
SOLUTION = ("n_o_fraction", "aromatic_fraction", "rotatable_bonds", "aliphatic_rings", "aromatic_rings")
CRYSTAL_DIMER = ("centroid_distance", "normals_angle", "smaller_tilt", "larger_tilt")
FILM_DIMER = (
    "homo_mev", "homo_total_mev", "homo_bare_mev", "homo_overlap",
    "lumo_mev", "lumo_total_mev", "lumo_bare_mev", "lumo_overlap",
)  # fmt: skip
TIGHT_BINDING = (
    "homo_ev", "lumo_ev", "gap_ev", "homo_spacing_ev", "lumo_spacing_ev", "homo_spacing_2_ev", "lumo_spacing_2_ev",
    "s0s1_ev", "s0t1_ev", "bright_ev", "s1s2_ev", "t1s1_ev", "exciton_binding_ev", "oscillator_strength",
    "bright_oscillator_strength", "hole_electron_overlap", "hole_electron_distance_angstrom", "dipole_debye",
    "homo_bond_change", "lumo_bond_change", "s1_bond_change", "homo_spread", "lumo_spread",
)  # fmt: skip

COMPOSITION = (
    "heavy_atoms", "charge", "conjugated_atoms", "conjugated_links", "open_double_bonds", "triple_bonds", "fused_atoms",
    "donor_nitrogens", "terminal_oxygens", "polar_hydrogens", "charged_atoms", "borons", "fluorines", "sulfurs",
    "heavy_halogens", "metals",
)  # fmt: skip
HUCKEL = (
    "huckel_homo", "huckel_lumo", "huckel_gap", "huckel_homo_spacing", "huckel_lumo_spacing", "huckel_overlap",
    "huckel_homo_spread", "huckel_lumo_spread", "huckel_hole_bond_change", "huckel_electron_bond_change",
    "huckel_excited_bond_change",
)  # fmt: skip
SOLVENT_FEATURES = (
    "solvent_polarity", "solvent_reaction_field", "solvent_polarisability", "solvent_size", "solvent_log_p",
    "solvent_donors", "solvent_acceptors", "solvent_aromatic", "solvent_halogens", "film",
)  # fmt: skip


@dataclass(frozen=True)
class FeatureSpec:
    """How structures are featurized. All specs of one `kind` have the same columns, with NaN where not computed."""

    kind: SampleKind = "molecule"
    inputs: FeatureLevel = "xtb"  # graph: bonds only; geometry: also a conformer; xtb: also a GFN2 single point
    hydrogens: bool = False  # as explicit atoms, instead of a count on each heavy atom
    given_geometry: bool = False  # use the input file's coordinates, if any, instead of a generated conformer

    @property
    def name(self) -> str:
        """The stored name, such as `molecule-xtb-v1`."""
        options = ["hydrogens"] * self.hydrogens + ["given"] * self.given_geometry
        return "-".join([self.kind, self.inputs, *options, f"v{FEATURE_VERSION}"])

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Return the spec with the stored `name`, or raise `InputError` if this version has none."""
        for fields in product(get_args(SampleKind), get_args(FeatureLevel), (False, True), (False, True)):
            if (spec := cls(*fields)).name == name:
                return spec
        raise InputError(f"This OCNet does not compute the features {name!r}. Train the model again.")

    @property
    def needs_positions(self) -> bool:
        """Whether graph-only inputs are impossible: dimers and the paper's encoder are described by distances."""
        return self.kind == "dimer" or self.hydrogens

    @property
    def second_block_spec(self) -> FeatureSpec:
        """The spec of solvents and further components. Only the paper's encoder needs their positions."""
        return FeatureSpec(inputs="geometry" if self.hydrogens else "graph", hydrogens=self.hydrogens)

    @property
    def columns(self) -> InputColumns:
        category_counts = tuple(ATOM_TYPES.values())
        if self.kind == "dimer":
            return InputColumns(category_counts, (), FILM_DIMER, CRYSTAL_DIMER)
        return InputColumns(category_counts, ATOM_VALUES, TIGHT_BINDING, SOLUTION + COMPOSITION + HUCKEL)


GRAPH_ONLY_SPEC = FeatureSpec(inputs="graph")


def format_element_symbols(atomic_numbers: Iterable[int]) -> str:
    """Return the symbols of `atomic_numbers` in ascending order, such as `Se, Ir`."""
    from rdkit import Chem  # Deferred: training needs no chemistry library.

    return ", ".join(Chem.GetPeriodicTable().GetElementSymbol(int(number)) for number in sorted(atomic_numbers))


def build_network_config(
    encoder: EncoderConfig, spec: FeatureSpec, targets: tuple[str, ...] = (), extra_feature_names: tuple[str, ...] = ()
) -> NetworkConfig:
    """Return the configuration of an `encoder` that predicts `targets` from `spec` and `extra_feature_names`.

    The paper's encoder reads only elements and distances, so it gets no per-atom columns.
    """
    columns = spec.columns
    atom_columns = (columns.atom_types, columns.atom_values) if encoder.bonds else ((), ())
    inputs = InputColumns(*atom_columns, columns.molecule_values, columns.features + extra_feature_names)
    return NetworkConfig(encoder, inputs, targets)
