import subprocess
import sys

import openmm
import pytest

from ocnet.errors import InputError
from ocnet.film.simulation.platforms import get_platform_settings, validate_device

PLATFORM_NAMES = [openmm.Platform.getPlatform(index).getName() for index in range(openmm.Platform.getNumPlatforms())]


@pytest.mark.parametrize(("device", "index"), [("cuda", "0"), ("cuda:3", "3")])
def test_platform_settings_select_gpu_index(device, index):
    name, properties = get_platform_settings(device)
    assert (name, properties["DeviceIndex"]) == ("CUDA", index)


@pytest.mark.parametrize("device", ["gpu", "auto", "cuda:", "cuda:-1", ""])
def test_validate_device_rejects_unknown_name(device):
    with pytest.raises(InputError, match="`device` must be"):
        validate_device(device)


@pytest.mark.skipif("CUDA" in PLATFORM_NAMES, reason="OpenMM has a CUDA platform")
def test_validate_device_does_not_fall_back_to_cpu():
    with pytest.raises(InputError, match="no CUDA platform"):
        validate_device("cuda")


def test_dynamics_imports_only_numpy_and_openmm():
    script = "import sys, ocnet.film.simulation.dynamics; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"rdkit", "polars", "pydantic", "pyscf", "numba"} & set(modules)
