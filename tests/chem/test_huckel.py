from dataclasses import replace

import numpy as np
import pytest

from ocnet.chem.huckel import CONFORMER_PARAMETERS, DESCRIPTOR_PARAMETERS, solve_huckel

CARBON = (6, 3)


def build_chain_adjacency(size):
    return np.eye(size, k=1) + np.eye(size, k=-1)


@pytest.mark.parametrize("parameters", [CONFORMER_PARAMETERS, DESCRIPTOR_PARAMETERS])
def test_solve_huckel_reproduces_benzene(parameters):
    adjacency = build_chain_adjacency(6)
    adjacency[0, 5] = adjacency[5, 0] = 1
    solution = solve_huckel(parameters, [CARBON] * 6, adjacency, 6)
    assert solution.energies == pytest.approx([-2, -1, -1, 1, 1, 2])
    assert solution.density[adjacency > 0] == pytest.approx(2 / 3)
    assert solution.density.diagonal() == pytest.approx(1)


def test_solve_huckel_opens_polyene_gap_with_alternation():
    arguments = [CARBON] * 20, build_chain_adjacency(20), 20
    uniform = solve_huckel(replace(DESCRIPTOR_PARAMETERS, alternation=0), *arguments).energies
    alternating = solve_huckel(DESCRIPTOR_PARAMETERS, *arguments).energies
    assert uniform == pytest.approx(-2 * np.cos(np.arange(1, 21) * np.pi / 21))
    assert alternating[10] - alternating[9] > 1.2 * (uniform[10] - uniform[9])


def test_solve_huckel_polarizes_carbonyl_toward_oxygen():
    carbon, oxygen = solve_huckel(
        CONFORMER_PARAMETERS, [CARBON, (8, 1)], build_chain_adjacency(2), 2
    ).density.diagonal()
    assert carbon + oxygen == pytest.approx(2)
    assert 1.3 < oxygen < 1.45
