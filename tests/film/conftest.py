from functools import cache

import pytest

from ocnet.chem.molecule import parse_smiles
from ocnet.film.forcefield.parameterize import build_force_field


@pytest.fixture(scope="session")
def get_force_field():
    """Returns the force field of a SMILES, built once."""
    return cache(lambda smiles: build_force_field(parse_smiles(smiles)))
