import numpy as np
import pytest

from ocnet.learn.targets import KNOWN_TARGETS, infer_target


def test_wavelength_target_is_trained_as_photon_energy():
    assert KNOWN_TARGETS["emission_nm"].transform(np.array([620.0])) == pytest.approx(2.0, abs=1e-3)
    assert np.all(KNOWN_TARGETS["emission_nm"].invert_transform(np.array([-1.0, 0.0])) > 1000)


def test_quantum_yield_is_clipped_to_unit_interval():
    assert KNOWN_TARGETS["plqy"].invert_transform(np.array([-0.2, 0.5, 1.3])).tolist() == [0, 0.5, 1]


def test_infer_target_removes_sign_only_from_randomly_signed_dimer_values():
    signed = np.array([-30, 2, -0.1, 80, 5, -7.0])
    coupling = infer_target("target", signed, is_dimer_property=True)
    assert coupling.invert_transform(coupling.transform(coupling.remove_phase(signed))) == pytest.approx(np.abs(signed))
    assert not infer_target("target", signed, is_dimer_property=False).magnitude
    assert not infer_target("binding", -np.abs(signed), is_dimer_property=True).magnitude
