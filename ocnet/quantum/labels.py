"""Quantum-chemical labels of a molecule, at three levels of theory."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from ocnet.errors import InputError, ItemError
from ocnet.quantum.engines.dft import DftSettings

# The command line imports this module for its defaults, so NumPy, RDKit and the engines are imported on first use.
if TYPE_CHECKING:
    from ocnet.chem.geometry import Geometry
    from ocnet.chem.molecule import Molecule
    from ocnet.quantum.labeling.properties import QuantumLabel

LabelLevel = Literal["fast", "xtb", "dft"]

_GFN2_METHODS = {"xtb": "gfn2-xtb", "fast": "gfn2-xtb//ff"}
# The GFN2 methods, most accurate first. Every other label method is DFT, and ranks above them.
GFN2_METHODS_BY_RANK = tuple(_GFN2_METHODS.values())
# Increment a level's version when its results change by more than its convergence tolerance. Version 2 of `xtb` and
# `dft` leaves saddle points.
_ALGORITHM_VERSIONS = {"fast": 1, "xtb": 2, "dft": 2}


@dataclass(frozen=True)
class LabelSettings:
    """The level of theory of a label.

    Attributes:
        level: `fast` is GFN2 at a force-field geometry, `xtb` is GFN2 at its minimum, and `dft` refines that with
            PySCF.
        functional: The PySCF functional of the `dft` level.
        basis: The PySCF basis of the `dft` level.
    """

    level: LabelLevel = "xtb"
    functional: str = DftSettings.functional
    basis: str = DftSettings.basis

    def __post_init__(self) -> None:
        if self.level not in get_args(LabelLevel):
            raise InputError(f"`level` must be one of {', '.join(get_args(LabelLevel))}; got {self.level!r}.")
        if self.level == "dft":
            self.dft.validate()
        elif self.dft != DftSettings():
            raise InputError(f"`functional` and `basis` apply only to the dft level; got level={self.level!r}.")

    @property
    def dft(self) -> DftSettings:
        return DftSettings(self.functional, self.basis)

    @property
    def method(self) -> str:
        """The stored name of the level of theory. `//` precedes the method of the geometry, where that differs."""
        return _GFN2_METHODS.get(self.level, self.dft.method)

    @property
    def algorithm_version(self) -> int:
        """The version of the code behind `method`. Stored labels of another version are recomputed."""
        return _ALGORITHM_VERSIONS[self.level]

    @property
    def property_names(self) -> list[str]:
        from ocnet.quantum.labeling.properties import ION_PROPERTIES, PROPERTIES, TRIPLET_PROPERTIES

        omitted = {"fast": ION_PROPERTIES | TRIPLET_PROPERTIES, "dft": TRIPLET_PROPERTIES}.get(self.level, {})
        return [name for name in PROPERTIES if name not in omitted]

    @property
    def timeout_s(self) -> float:
        """The timeout for one molecule on one core: several times the cost of the largest supported molecule."""
        return {"fast": 600, "xtb": 2 * 3600, "dft": 48 * 3600}[self.level]


def label(molecule: Molecule, settings: LabelSettings, start: Geometry | None = None) -> QuantumLabel:
    """Compute the label of a closed-shell molecule.

    Args:
        molecule: The molecule.
        settings: The level of theory.
        start: The initial geometry. By default, a conformer is generated.

    Raises:
        ItemError: The molecule is open-shell, too large or has an unsupported element, a calculation fails, or an
            excitation energy is negative.
    """
    import numpy as np

    from ocnet.chem.conformer import embed
    from ocnet.quantum.engines.gfn2 import count_unpaired_electrons, validate_gfn2_input
    from ocnet.quantum.labeling.properties import validate_excitations

    if start is None:
        validate_gfn2_input(np.array([atom.GetAtomicNum() for atom in molecule.graph.GetAtoms()]))
        start = embed(molecule)
    if count_unpaired_electrons(start):
        raise ItemError("unsupported", "the molecule is open-shell: it has an odd number of electrons")
    result = _compute_label(start, settings)
    validate_excitations(result)
    return result


def _compute_label(start: Geometry, settings: LabelSettings) -> QuantumLabel:
    match settings.level:
        case "fast":
            from ocnet.quantum.engines.native_gfn2.surface import NativeGfn2Surface
            from ocnet.quantum.labeling.properties import build_single_point_label

            return build_single_point_label(NativeGfn2Surface(start).solve_without_gradient(start.positions_angstrom))
        case "xtb":
            from ocnet.quantum.labeling.xtb_level import compute_xtb_label

            return compute_xtb_label(start)
        case "dft":
            from ocnet.quantum.labeling.dft_level import compute_dft_label

            return compute_dft_label(start, settings.dft)
