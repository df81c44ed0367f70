"""Bond orders and formal charges from connectivity, by integer linear programming."""

import numpy as np
from rdkit import Chem

from ocnet.chem.metals import find_metals

# By valence electron count: (valence, formal charge, cost).
_VALENCE_STATES = {
    1: [(1, 0, 0)],
    3: [(3, 0, 0), (4, -1, 1)],
    4: [(4, 0, 0), (3, -1, 5), (3, 1, 5), (5, -1, 5)],
    5: [(3, 0, 0), (4, 1, 2), (2, -1, 3)],
    6: [(2, 0, 0), (3, 1, 3), (1, -1, 2)],
    7: [(1, 0, 0), (0, -1, 1), (2, 1, 5)],
    8: [(0, 0, 0)],
}
_HYPERVALENT_STATES = {
    4: [(6, -2, 5)],
    5: [(5, 0, 0), (6, -1, 1)],
    6: [(4, 0, 0), (6, 0, 0)],
    7: [(3, 0, 0), (4, 3, 1)],
}
_DEFAULT_OXIDATION_STATES = {"Ir": 3, "Rh": 3, "Al": 3, "Ga": 3, "In": 3, "Au": 3, "Cu": 1, "Ag": 1, "Re": 1}
_BOND_TYPES = (Chem.BondType.SINGLE, Chem.BondType.DOUBLE, Chem.BondType.TRIPLE)
_SOLVER_TIMEOUT_S = 10.0


def assign_bond_orders(source: Chem.Mol, charge: int, pi_bond_rewards: dict[int, float]) -> Chem.Mol | None:
    """Return the closed-shell structure of lowest formal-charge cost, or None if there is none.

    Args:
        source: The connectivity and the hydrogen counts, which are kept.
        charge: The net charge.
        pi_bond_rewards: By bond index, a small reward for each π bond at that bond.
    """
    # Deferred: most structures need no solver, and SciPy is slow to import.
    from scipy.optimize import LinearConstraint, milp
    from scipy.sparse import coo_array

    structure = Chem.RWMol(source)
    structure.UpdatePropertyCache(strict=False)
    Chem.GetSymmSSSR(structure)
    metals = set(find_metals(structure))
    atoms, atom_count = list(structure.GetAtoms()), structure.GetNumAtoms()
    bonds = [bond for bond in structure.GetBonds() if not metals & {bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()}]
    states = [(atom.GetIdx(), *state) for atom in atoms for state in _list_valence_states(atom, metals)]
    # Two constraints per atom: its π bond count matches its state, and it has one state. The last row is the charge.
    entries = [
        (end, column, -1) for column, bond in enumerate(bonds) for end in (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx())
    ]
    for column, (atom, pi_bond_count, formal_charge, _) in enumerate(states, len(bonds)):
        entries += [
            (atom, column, pi_bond_count),
            (atom_count + atom, column, 1),
            (2 * atom_count, column, formal_charge),
        ]
    if not entries:
        return None
    rows, columns, values = zip(*entries, strict=True)
    matrix = coo_array((values, (rows, columns)), shape=(2 * atom_count + 1, len(bonds) + len(states)))
    totals = np.array([0] * atom_count + [1] * atom_count + [charge])
    costs = [-pi_bond_rewards.get(bond.GetIdx(), 0.0) for bond in bonds] + [cost for *_, cost in states]
    constraint = LinearConstraint(matrix, totals, totals)
    result = milp(
        costs, constraints=constraint, integrality=1, bounds=(0, 2), options={"time_limit": _SOLVER_TIMEOUT_S}
    )
    if not result.success:
        return None
    solution = result.x.round().astype(int).tolist()
    for (index, _, formal_charge, _), is_selected in zip(states, solution[len(bonds) :], strict=True):
        if is_selected:
            atom = atoms[index]
            atom.SetNumExplicitHs(atom.GetTotalNumHs())
            atom.SetNoImplicit(True)
            atom.SetIsAromatic(False)
            atom.SetNumRadicalElectrons(0)
            atom.SetFormalCharge(formal_charge)
    for bond, pi_bond_count in zip(bonds, solution, strict=False):
        bond.SetIsAromatic(False)
        bond.SetBondType(_BOND_TYPES[pi_bond_count])
    for metal in metals:
        for donor in [atom.GetIdx() for atom in atoms[metal].GetNeighbors()]:
            structure.RemoveBond(donor, metal)
            structure.AddBond(donor, metal, Chem.BondType.DATIVE)
    structure.UpdatePropertyCache(strict=False)
    return structure.GetMol()


def _list_valence_states(atom: Chem.Atom, metals: set[int]) -> list[tuple[int, int, float]]:
    """Return the (π bond count, formal charge, cost) of each state that `atom` can have."""
    if atom.GetIdx() in metals:
        oxidation_state = _DEFAULT_OXIDATION_STATES.get(atom.GetSymbol(), 2)
        return [(0, oxidation_state, 0), (0, oxidation_state - 2, 20), (0, oxidation_state + 2, 20)]
    metal_bond_count = sum(neighbor.GetIdx() in metals for neighbor in atom.GetNeighbors())
    sigma_count = atom.GetDegree() + atom.GetTotalNumHs() - metal_bond_count
    electron_count = Chem.GetPeriodicTable().GetNOuterElecs(atom.GetAtomicNum())
    if electron_count == 1 and atom.GetAtomicNum() > 1:
        return [(0, 1, 0)]
    states = _VALENCE_STATES.get(electron_count, [])
    if atom.GetAtomicNum() > 10 and sigma_count > 2:
        states = states + _HYPERVALENT_STATES.get(electron_count, [])
    is_bent = 0 < atom.GetOwningMol().GetRingInfo().MinAtomRingSize(atom.GetIdx()) < 8 and sigma_count == 2
    max_pi_bond_count = 0 if electron_count == 3 else 1 if is_bent else 2
    return [
        (bonds - sigma_count, charge, cost * (0.2 if metal_bond_count and charge < 0 else 1))
        for bonds, charge, cost in states
        if 0 <= bonds - sigma_count <= max_pi_bond_count and (bonds <= 4 or atom.GetAtomicNum() > 10)
    ]
