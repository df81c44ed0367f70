import itertools

import polars as pl
import pytest

from ocnet.learn.settings import DataSettings, FinetuneSettings
from ocnet.workflows.finetune import finetune

CORES = ("c1ccc({})cc1", "c1ccc({})s1", "c1ccc({})o1", "c1ccc({})nc1", "c1ccc2cc({})ccc2c1")
END_GROUP_SHIFTS_NM = {"": 0, "N": 30, "OC": 15, "C#N": 20}
SOLVENT_SHIFTS_NM = {"hexane": 0, "MeOH": 25}


@pytest.fixture(scope="session")
def dyes():
    """Synthetic dyes whose absorption is additive in the chain length, core, end group and solvent."""
    combinations = itertools.product(
        enumerate(CORES), range(1, 4), END_GROUP_SHIFTS_NM.items(), SOLVENT_SHIFTS_NM.items()
    )
    return pl.DataFrame(
        {
            "SMILES": core.format("C=C" * length + end_group),
            "Solvent": solvent,
            "Absorption max (nm)": 250.0 + 40 * length + 8 * core_index + end_shift_nm + solvent_shift_nm,
            "plqy": None if core_index == 0 else float(length > 1),
        }
        for (core_index, core), length, (end_group, end_shift_nm), (solvent, solvent_shift_nm) in combinations
    )


@pytest.fixture(scope="session")
def model_directory(finetuned):
    return finetuned[0]


@pytest.fixture(scope="session")
def finetuned(dyes, tmp_path_factory):
    """The directory and the `FinetuneResult` of a small model of `dyes`."""
    directory = tmp_path_factory.mktemp("models") / "dyes"
    data = DataSettings(("absorption_nm", "plqy"), inputs="graph")
    return directory, finetune(dyes, data, directory, settings=FinetuneSettings("tiny", epochs=5), workers=1)
