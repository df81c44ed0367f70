"""The check of a structure against the formula, Z and density that its file declares."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import gemmi
import numpy as np

from ocnet.arrays import Array
from ocnet.errors import ItemError
from ocnet.film.cif.blocks import CifBlock
from ocnet.film.elements import ELEMENTS, count_elements, format_formula
from ocnet.units import G_CM3_PER_DALTON_ANGSTROM3

_MASSES_DALTON = np.array([element.weight for element in ELEMENTS])
_COUNT_TOLERANCE = 0.45  # for each element of each molecule; a formula is fractional if occupancies were refined
_DENSITY_TOLERANCE = 0.04
# An upper bound on the hydrogens that each heavy atom of a solvent carries.
_MAX_SOLVENT_HYDROGENS = np.bincount([6, 7, 8], [2.5, 3, 2], len(ELEMENTS))
_FORMULA_TERM = re.compile(r"([A-Z][a-z]?) ?([0-9]{1,6}(?:\.[0-9]*)?|\.[0-9]+)?")
_MOIETY_CHARGE = re.compile(r"(?<=[\s0-9])[+-](?=[\s,)]|$)")


def validate_neutrality(block: CifBlock) -> None:
    """Raise `ItemError` if the moiety formula of `block` has ions, which bond perception could read as neutral."""
    moieties = block.get_text("_chemical_formula_moiety")
    if _MOIETY_CHARGE.search(moieties):
        raise ItemError("unsupported", f"the crystal is a salt ({moieties[:80]}); transport needs neutral molecules")


def has_formula(block: CifBlock) -> bool:
    """Return whether `block` declares a readable sum formula."""
    return bool(_parse_formula(block.get_text("_chemical_formula_sum"))[0].any())


def validate_composition(
    block: CifBlock, volume_angstrom3: float, listed: Array, molecule_counts: Sequence[Array], has_added_hydrogens: bool
) -> list[str]:
    """Check the molecules of one cell against the file's declarations.

    Args:
        block: Declares the formula, Z and the density. Any of them may be missing.
        volume_angstrom3: The volume of the cell.
        listed: The total occupancy of each element, including the solvent and the minor parts.
        molecule_counts: The element counts of each molecule that was kept.
        has_added_hydrogens: Whether those counts were inferred. Then the solvent cannot explain a difference in them.

    Returns:
        Notes on the differences that are explained.

    Raises:
        ItemError: A difference is not explained by solvent, by a mistyped Z or by a placeholder formula.
    """
    kept = np.sum(molecule_counts, axis=0)
    density = _DeclaredDensity(block.get_number("_exptl_crystal_density_diffrn"), volume_angstrom3)
    formula_text = block.get_text("_chemical_formula_sum")
    formula, formula_mass_dalton = _parse_formula(formula_text)
    if not formula.any():
        density.validate(listed @ _MASSES_DALTON, kept @ _MASSES_DALTON)
        return []

    declared_z = block.get_number("_cell_formula_units_z")
    major_element = 2 + np.argmax(formula[2:])
    z_candidates = [counts[major_element] / (formula[major_element] or 1) for counts in (listed, kept)]
    if declared_z:
        z_candidates = [declared_z, *(z for z in z_candidates if density.is_matched_by(z * formula_mass_dalton))]
    tolerance = _COUNT_TOLERANCE * len(molecule_counts)
    is_in_moieties = _are_molecules_in_moieties(block, molecule_counts)
    is_masked = any(tag.startswith(("_platon_squeeze_", "_smtbx_masks_")) for tag in block.values)
    for z in z_candidates:
        remainder = z * formula - kept
        max_hydrogen_count = np.maximum(remainder, 0) @ _MAX_SOLVENT_HYDROGENS
        if has_added_hydrogens and not is_in_moieties:
            max_hydrogen_count = 0
        has_unlisted_atoms = (remainder - np.maximum(listed - kept, 0))[2:].max() > tolerance
        is_solvent = remainder.min() >= -tolerance and remainder[1] <= max_hydrogen_count + tolerance
        if is_solvent and (not has_unlisted_atoms or is_masked or is_in_moieties):
            density.validate(z * formula_mass_dalton, listed @ _MASSES_DALTON)
            notes = [f"the formula's other {format_formula(remainder)} in each cell was taken for solvent"]
            notes = notes if has_unlisted_atoms else []
            if declared_z and z != declared_z:
                notes.append(f"Z is {z:.3g} by the coordinates and the density, not {declared_z:g}")
            return notes

    declared = z_candidates[0] * formula
    if not has_added_hydrogens and np.array_equal(kept, listed) and _is_placeholder_formula(declared, kept):
        return [f"_chemical_formula_sum {formula_text[:80]!r} is a placeholder, and was ignored"]
    lacks_only_hydrogens = (declared - kept)[1] > tolerance >= abs(declared - listed)[2:].max()
    raise ItemError(
        "input",
        f"the coordinates give {format_formula(kept)} for the cell, without solvent, but _chemical_formula_sum "
        f"{formula_text[:80]!r} with Z = {z_candidates[0]:.3g} gives {format_formula(declared)}: "
        + ("hydrogens are missing" if lacks_only_hydrogens else "correct the formula, Z or the atoms"),
    )


@dataclass(frozen=True)
class _DeclaredDensity:
    density_g_cm3: float | None
    volume_angstrom3: float

    def is_matched_by(self, cell_mass_dalton: float) -> bool:
        if not self.density_g_cm3:
            return False
        return abs(self._compute_density(cell_mass_dalton) / self.density_g_cm3 - 1) < _DENSITY_TOLERANCE

    def validate(self, *cell_masses_dalton: float) -> None:
        """Raise `ItemError` if a density is declared and none of `cell_masses_dalton` matches it."""
        if self.density_g_cm3 and not any(map(self.is_matched_by, cell_masses_dalton)):
            computed = f"the atoms and the cell give {self._compute_density(cell_masses_dalton[0]):.3f} g/cm³"
            raise ItemError("input", f"{computed}, but _exptl_crystal_density_diffrn is {self.density_g_cm3:g}")

    def _compute_density(self, cell_mass_dalton: float) -> float:
        return G_CM3_PER_DALTON_ANGSTROM3 * cell_mass_dalton / self.volume_angstrom3


def _is_placeholder_formula(declared: Array, located: Array) -> bool:
    """Return whether the element counts `declared` are the guess that a refinement starts from, and no compound's.

    Such a guess has as many hydrogens as carbons, and fewer atoms than were `located`. The excess must not be
    explainable by wrong symmetry or occupancies, which repeat substituents: those add at most two hydrogens for each
    heavy atom. Nor may it be hydrogens alone, which would be a saturated analog.
    """
    excess = located - declared
    heavy_excess = excess[2:].sum()
    has_same_elements = np.array_equal(located > 0, declared > 0)
    is_unexplained = excess.min() >= 0 and 0 < 2 * heavy_excess < excess[1]
    return bool(declared[1] == declared[6] and has_same_elements and is_unexplained)


def _parse_formula(text: str) -> tuple[Array, float]:
    """Return the element counts and the mass of a formula such as `C10 H7 Cl`. Text of another form gives zeros."""
    terms = _FORMULA_TERM.findall(text)
    elements = [gemmi.Element(symbol) for symbol, _ in terms]
    numbers = np.array([element.atomic_number for element in elements], dtype=int)
    if _FORMULA_TERM.sub("", text).strip() or not numbers.all():
        return np.zeros(len(ELEMENTS)), 0.0
    counts = np.array([float(count or 1) for _, count in terms])
    return count_elements(numbers, counts), float(counts @ [element.weight for element in elements])


def _are_molecules_in_moieties(block: CifBlock, molecule_counts: Sequence[Array]) -> bool:
    """Return whether the moiety formula, such as `C10 H8, 2(H2 O)`, lists each molecule and something else."""
    items = block.get_text("_chemical_formula_moiety").split(",")
    moieties = {format_formula(_parse_formula(item.strip().lstrip("0123456789. (").split(")")[0])[0]) for item in items}
    return set(map(format_formula, molecule_counts)) < moieties
