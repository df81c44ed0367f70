"""Couplings of molecule pairs at any level: the one table of backends, for the commands and the lake."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from ocnet.arrays import Array, IntArray
from ocnet.chem.geometry import Geometry
from ocnet.errors import ItemError
from ocnet.quantum.couplings.fragments import build_effective_hamiltonian
from ocnet.quantum.couplings.orbital_pairs import compute_orbital_columns
from ocnet.quantum.couplings.projection import PairCoupling, project_hamiltonian
from ocnet.quantum.couplings.settings import CouplingLevel, CouplingSettings
from ocnet.quantum.engines.gfn2 import Orbitals


@dataclass(frozen=True)
class _CouplingBackend:
    """Solves each molecule once, couples a solution with its partners, and optionally corrects the results."""

    solve_monomer: Callable[[Geometry], Any]
    solve_with_next_orbitals: Callable[[Geometry], Any]
    compute_matrix_elements: Callable[[Any, Any], tuple[Array, Array]]
    project_on_parent: Callable[[Geometry, Sequence[Any]], tuple[Orbitals, Array]]
    couple_partners: Callable[[Any, Sequence[Any]], list[PairCoupling]]
    uses_fast_monomers: bool
    apply_correction: Callable[..., list[PairCoupling]] | None = None


# The loaders import lazily: only `dft` needs PySCF, and only `model` needs torch.
def _load_fast_backend(settings: CouplingSettings) -> _CouplingBackend:
    from ocnet.quantum.couplings import fast

    return _CouplingBackend(
        fast.solve_monomer,
        partial(fast.solve_monomer, depth=2),
        fast.compute_matrix_elements,
        fast.project_on_parent,
        fast.couple_partners,
        uses_fast_monomers=True,
    )


def _load_model_backend(settings: CouplingSettings) -> _CouplingBackend:
    from ocnet.learn.prediction.couplings import apply_learned_correction

    return replace(_load_fast_backend(settings), apply_correction=apply_learned_correction)


@cache  # The solver keeps its solutions between calls, so that the frames of a rigid scan need one SCF.
def _load_dft_backend(settings: CouplingSettings) -> _CouplingBackend:
    from ocnet.quantum.couplings import dft, frozen_monomer

    solver = frozen_monomer.MonomerSolver(settings.dft)
    return _CouplingBackend(
        solver.solve,
        solver.solve,
        dft.compute_matrix_elements,
        dft.project_on_parent,
        dft.couple_partners,
        uses_fast_monomers=False,
    )


_BACKEND_LOADERS: dict[CouplingLevel, Callable[[CouplingSettings], _CouplingBackend]] = {
    "fast": _load_fast_backend,
    "model": _load_model_backend,
    "dft": _load_dft_backend,
}


def compute_couplings(
    molecules: Sequence[Geometry],
    first: IntArray,
    second: IntArray,
    offsets_angstrom: Array,
    settings: CouplingSettings,
    fast_monomers: Mapping[int, Any] | None = None,
) -> list[PairCoupling]:
    """Return the coupling of each pair. Each molecule is solved once.

    Args:
        molecules: The molecules that the pairs index.
        first: The index of the first molecule of each pair.
        second: The index of the second molecule of each pair.
        offsets_angstrom: (pairs, 3) the translation of the second molecule of each pair.
        settings: The level of theory.
        fast_monomers: Existing `FastMonomer` solutions by index, reused by the levels that are based on GFN2.

    Raises:
        ItemError: A molecule is charged, open-shell or unsupported, or its SCF fails.
    """
    backend = _BACKEND_LOADERS[settings.level](settings)
    geometries = {index: molecules[index] for index in np.union1d(first, second).tolist()}
    if fast_monomers and backend.uses_fast_monomers:
        monomers = fast_monomers
    else:
        monomers = {index: backend.solve_monomer(geometry) for index, geometry in geometries.items()}

    pair_indices_by_molecule = defaultdict(list)
    for pair_index, molecule_index in enumerate(first.tolist()):
        pair_indices_by_molecule[molecule_index].append(pair_index)
    results: dict[int, PairCoupling] = {}
    for molecule_index, pair_indices in pair_indices_by_molecule.items():
        partners = [monomers[second[index]].translate(offsets_angstrom[index]) for index in pair_indices]
        results.update(zip(pair_indices, backend.couple_partners(monomers[molecule_index], partners), strict=True))
    couplings = [results[index] for index in range(len(first))]

    if backend.apply_correction:
        return backend.apply_correction(couplings, geometries, first, second, offsets_angstrom)
    return couplings


def compute_dimer_columns(
    first: Geometry, second: Geometry, settings: CouplingSettings, parent: Geometry | None = None
) -> dict[str, float]:
    """Return the couplings, signed couplings and site energies of one dimer, keyed by their column names.

    Args:
        first: The first molecule or capped fragment.
        second: The second molecule or capped fragment.
        settings: The level of theory.
        parent: The whole molecule, if `first` and `second` are its fragments. Their orbitals are then orthogonal by
            construction, so there are no bare couplings and no overlaps.

    Raises:
        ItemError: A molecule is charged, open-shell or unsupported, an SCF fails, or the coupling is undefined.
    """
    backend = _BACKEND_LOADERS[settings.level](settings)
    if parent and backend.apply_correction:
        raise ItemError(
            "unsupported", f"the {settings.level} level was not trained on covalent dimers; use fast or dft"
        )
    monomers = [backend.solve_with_next_orbitals(geometry) for geometry in (first, second)]
    left, right = (monomer.to_site() for monomer in monomers)
    if parent:
        orbitals, projections = backend.project_on_parent(parent, monomers)
        hamiltonian_ev = build_effective_hamiltonian(orbitals, projections, left.frontier, right.frontier)
        overlap: Array = np.zeros((len(left.frontier.bands), len(right.frontier.bands)))
    else:
        hamiltonian_ev, overlap = backend.compute_matrix_elements(*monomers)
    coupling = project_hamiltonian(left.frontier, right.frontier, hamiltonian_ev, overlap)
    columns = coupling.to_columns() | compute_orbital_columns(left, right, hamiltonian_ev, overlap)
    if backend.apply_correction:
        pair = np.array([0]), np.array([1]), np.zeros((1, 3))
        corrected = backend.apply_correction([coupling], {0: first, 1: second}, *pair)[0].to_columns()
        for orbital in "homo", "lumo":
            if uncorrected_mev := columns[f"{orbital}_mev"]:
                columns[f"{orbital}_signed_mev"] *= corrected[f"{orbital}_mev"] / uncorrected_mev
        columns |= corrected
    omitted = ("_bare_mev", "_overlap") if parent else ()
    return {name: value for name, value in columns.items() if not name.endswith(omitted) and np.isfinite(value)}
