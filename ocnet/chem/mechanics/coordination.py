"""The trans pairs of bonds at a metal, or at any atom with more than four neighbours."""

from collections.abc import Iterator
from itertools import combinations

from ocnet.chem.graph import MolecularGraph
from ocnet.errors import ItemError

AtomPair = tuple[int, int]

_SQUARE_PLANAR = {28, 45, 46, 77, 78, 79}  # Ni, Rh, Pd, Ir, Pt, Au
_MAX_CIS_CHELATE_BOND_COUNT = 4  # bonds between the two donors


def find_trans_pairs(graph: MolecularGraph, center: int) -> list[AtomPair]:
    """Return the pairs of neighbors of `center` in `graph` that are trans; none if it is tetrahedral.

    The isomer is the most common one: fac for three C^N ligands, trans-N,N for two, and mer for three N^O.

    Raises:
        ItemError: If `center` has a side-on ligand or more than six bonds.
    """
    donors = graph.neighbors[center]
    is_haptic = any(graph.bond_orders[first, second] for first, second in combinations(donors, 2))
    if len(donors) > 6 or is_haptic:
        symbol = graph.structure.GetAtomWithIdx(center).GetSymbol()
        raise ItemError("unsupported", f"no geometry for {symbol} with side-on ligands or more than six bonds")
    ligand_atoms = set(range(len(graph))) - {center}
    distances = {donor: graph.compute_bond_distances(donor, ligand_atoms) for donor in donors}
    has_one_ligand = all(donor in distances[donors[0]] for donor in donors)
    is_square_planar = graph.elements[center] in _SQUARE_PLANAR or has_one_ligand
    pair_count = {2: int(not has_one_ligand), 4: 2 * is_square_planar, 5: 2, 6: 3}.get(len(donors), 0)
    carbons = [donor for donor in donors if graph.elements[donor] == 6]

    def score_pair(first: int, second: int) -> float:
        if second in distances[first]:
            distance = distances[first][second]
            return -100 if distance <= _MAX_CIS_CHELATE_BOND_COUNT else distance
        if first in carbons and second in carbons:
            return -10
        is_cyclometalated = all(d not in carbons and any(c in distances[d] for c in carbons) for d in (first, second))
        return 2 * is_cyclometalated + (graph.elements[first] == graph.elements[second]) / 2

    return max(_iter_pairings(donors, pair_count), key=lambda pairs: sum(score_pair(*pair) for pair in pairs))


def _iter_pairings(atoms: list[int], pair_count: int) -> Iterator[list[AtomPair]]:
    for pairs in combinations(combinations(atoms, 2), pair_count):
        if len({atom for pair in pairs for atom in pair}) == 2 * pair_count:
            yield list(pairs)
