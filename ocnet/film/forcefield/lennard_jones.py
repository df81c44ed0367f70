"""Each atom's Lennard-Jones parameters, from published tables."""

import numpy as np
from rdkit import Chem

from ocnet.arrays import Array
from ocnet.errors import ItemError
from ocnet.units import KJ_MOL_PER_EV

_EV_PER_KCAL_MOL = 4.184 / KJ_MOL_PER_EV

# An atom takes the last pattern that it matches: (half the distance at the minimum in Å, well depth in kcal/mol).
_PARAMETERS_BY_SMARTS = {
    # GAFF 2.11, with its name for each type.
    "[#1]": (1.4735, 0.0161),  # ha
    "[#1][X4]": (1.4593, 0.0208),  # hc
    "[#1][#7,#15,#16,#34]": (0.6210, 0.0100),  # hn
    "[#1][#8]": (0.3019, 0.0047),  # ho
    "[#6]": (1.8606, 0.0988),  # ca
    "[#6X4]": (1.9069, 0.1078),  # c3
    "[#6X2]": (1.9525, 0.1596),  # c1
    "[#7]": (1.7992, 0.2042),  # na
    "[#7X2]": (1.8993, 0.0941),  # nb
    "[#7X1]": (1.8372, 0.1098),  # n1
    "[#7X3;!$(*~[X3;#6]);!$(*~[#5,#77])]": (1.8886, 0.0858),  # n3
    "[#7X3]~[#8X1]": (1.8886, 0.0858),  # no
    "[#8]": (1.7713, 0.0726),  # os
    "[#8X1]": (1.7107, 0.1463),  # o
    "[#8][#1]": (1.8200, 0.0930),  # oh
    "[#9]": (1.7029, 0.0832),
    "[#15]": (2.0732, 0.2295),
    "[#16]": (1.9825, 0.2824),
    "[#17]": (1.9452, 0.2638),
    "[#35]": (2.0275, 0.3932),
    "[#53]": (2.1558, 0.4955),
    # UFF, for the elements that GAFF lacks.
    "[#3]": (2.451 / 2, 0.025),
    "[#5]": (4.083 / 2, 0.180),
    "[#13]": (4.499 / 2, 0.505),
    "[#14]": (4.295 / 2, 0.402),
    "[#30]": (2.763 / 2, 0.124),
    "[#32]": (4.280 / 2, 0.379),
    "[#34]": (4.205 / 2, 0.291),
    "[#77]": (2.840 / 2, 0.073),
    "[#78]": (2.754 / 2, 0.080),
}


def assign_lennard_jones_parameters(graph: Chem.Mol) -> tuple[Array, Array]:
    """Return the radius in Å and the well depth in eV of each atom of `graph`.

    Raises:
        ItemError: An element has no parameters.
    """
    values = np.full((graph.GetNumAtoms(), 2), np.nan)
    for pattern, parameters in _PARAMETERS_BY_SMARTS.items():
        for (atom,) in graph.GetSubstructMatches(Chem.MolFromSmarts(f"[$({pattern})]"), maxMatches=len(values)):
            values[atom] = parameters
    for atom in np.flatnonzero(np.isnan(values[:, 0])):
        raise ItemError("unsupported", f"the force field does not cover {graph.GetAtomWithIdx(int(atom)).GetSymbol()}")
    return values[:, 0], values[:, 1] * _EV_PER_KCAL_MOL
