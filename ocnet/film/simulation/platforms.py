"""The OpenMM platform of a device. It is always chosen explicitly: OpenMM's default would take any GPU it finds."""

import logging
import re

import openmm

from ocnet.errors import InputError

_LOGGER = logging.getLogger(__name__)


def create_context(system: openmm.System, integrator: openmm.Integrator, device: str) -> openmm.Context:
    """Create a context for `system` and `integrator` on `device`: "cpu", "cuda" or "cuda:N".

    Raises:
        InputError: `device` is not one of those, or OpenMM has no CUDA platform.
        openmm.OpenMMException: The platform could not create the context.
    """
    name, properties = get_platform_settings(device)
    try:
        platform = openmm.Platform.getPlatformByName(name)
    except openmm.OpenMMException:
        failures = [failure for failure in openmm.Platform.getPluginLoadFailures() if f"OpenMM{name}." in failure]
        cause = failures[0] if failures else "install it with `pip install 'openmm[cuda13]'`"
        raise InputError(f"`device` is {device!r}, but OpenMM has no {name} platform: {cause}.") from None
    context = openmm.Context(system, integrator, platform, properties)
    _LOGGER.info("OpenMM runs %d particles on its %s platform (device %s)", system.getNumParticles(), name, device)
    return context


def get_platform_settings(device: str) -> tuple[str, dict[str, str]]:
    """Return the name and the properties of the OpenMM platform for `device`.

    Raises:
        InputError: `device` is not "cpu", "cuda" or "cuda:N".
    """
    if device == "cpu":
        return "CPU", {}
    if match := re.fullmatch(r"cuda(?::([0-9]+))?", device):
        # The barostat compares total energies, which single precision resolves poorly in a large box.
        return "CUDA", {"DeviceIndex": match[1] or "0", "Precision": "mixed"}
    raise InputError(f"`device` must be 'cpu', 'cuda' or 'cuda:N'; got {device!r}.")


def validate_device(device: str) -> None:
    """Run one step on `device`. The CUDA platform loads even if the driver is too old for its compiled kernels.

    Raises:
        InputError: OpenMM cannot use `device`.
    """
    system = openmm.System()
    system.addParticle(1.0)
    integrator = openmm.VerletIntegrator(0.001)
    try:
        context = create_context(system, integrator, device)
        context.setPositions([openmm.Vec3(0, 0, 0)])
        integrator.step(1)
    except openmm.OpenMMException as error:
        raise InputError(f"`device` is {device!r}, but OpenMM cannot use it: {error}") from None
