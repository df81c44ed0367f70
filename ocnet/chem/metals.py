"""Which atoms are coordination centers."""

from rdkit import Chem

ALKALI_METALS = (3, 11, 19, 37, 55)
# An alkali metal is a coordination center only where it has several bonds.
METAL = Chem.MolFromSmarts(
    "[!#1;!#2;!#5;!#6;!#7;!#8;!#9;!#10;!#14;!#15;!#16;!#17;!#18;!#32;!#33;!#34;!#35;!#36;!#50;!#51;!#52;!#53;!#54;"
    "!#3&!#11&!#19&!#37&!#55,!D0&!D1]"
)


def find_metals(structure: Chem.Mol) -> list[int]:
    """Return the indices of the coordination centers of `structure`."""
    return [index for (index,) in structure.GetSubstructMatches(METAL)]
