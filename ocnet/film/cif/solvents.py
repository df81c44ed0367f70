"""Recognition of the solvent of crystallization, which is often disordered or lacks its hydrogens."""

from collections.abc import Sequence
from functools import cache

from rdkit import Chem

from ocnet.film.fragments import Fragment

# Model-written. Only the heavy-atom composition is compared, so one entry covers its isomers and saturated analogs.
_SOLVENT_SMILES = """
    O CO CCO CCCO CCCCO CCCCCO OCCO CC(=O)O CC(=O)OCC COCCOCCOC CS(C)=O S=C=S CC#N CCC#N CN(C)C=O CC(=O)N(C)C
    CN1CCCC1=O C[N+](=O)[O-] ClCCl ClC(Cl)Cl ClC(Cl)(Cl)Cl ClCCCl ClC(Cl)C(Cl)Cl CCCCC CCCCCC CCCCCCC CCCCCCCC
    Cc1cc(C)cc(C)c1 c1ccncc1 Fc1ccccc1 Clc1ccccc1 Brc1ccccc1 Clc1ccccc1Cl Clc1ccc(Cl)c(Cl)c1 COc1ccccc1 N#Cc1ccccc1
    [O-][N+](=O)c1ccccc1
""".split()  # noqa: SIM905
# Hydrogens aside. A disordered counter-ion, such as PF₆⁻, ClO₄⁻, NO₃⁻ or triflate, has another element or no carbon.
_DISORDERED_SOLVENT_ELEMENTS = {6, 7, 8, 17}


def split_solvent(fragments: Sequence[Fragment]) -> tuple[list[Fragment], list[Fragment]]:
    """Return the `fragments` that are not solvent, and those that are. The largest finite one is never solvent."""
    largest_count = max((fragment.heavy_atom_count for fragment in fragments if not fragment.is_periodic), default=0)
    molecules: list[Fragment] = []
    solvent: list[Fragment] = []
    for fragment in fragments:
        (solvent if _is_solvent(fragment, largest_count) else molecules).append(fragment)
    return molecules, solvent


def _is_solvent(fragment: Fragment, largest_heavy_atom_count: int) -> bool:
    numbers = fragment.geometry.atomic_numbers
    elements = tuple(sorted(numbers[numbers > 1].tolist()))
    if not fragment.is_periodic and len(elements) < largest_heavy_atom_count and elements in _list_solvent_elements():
        return True
    is_disordered = (fragment.occupancies[numbers > 1] < 1).any()
    is_small = 2 * len(elements) <= largest_heavy_atom_count
    is_organic = set(elements) <= _DISORDERED_SOLVENT_ELEMENTS and (6 in elements or set(elements) == {8})
    return bool(is_disordered and is_small and is_organic)


@cache
def _list_solvent_elements() -> set[tuple[int, ...]]:
    structures = map(Chem.MolFromSmiles, _SOLVENT_SMILES)
    return {tuple(sorted(atom.GetAtomicNum() for atom in structure.GetAtoms())) for structure in structures}
