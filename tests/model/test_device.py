import pytest
import torch

from ocnet.errors import InputError
from ocnet.model.device import resolve_device


def test_resolve_device_leaves_cuda_uninitialized_for_cpu():
    assert resolve_device("cpu") == torch.device("cpu")
    assert not torch.cuda.is_initialized()


@pytest.mark.parametrize(("name", "message"), [("gpu", "must be 'cpu'"), ("cuda:99", "CUDA is unusable")])
def test_resolve_device_never_falls_back_to_cpu(name, message):
    with pytest.raises(InputError, match=message):
        resolve_device(name)
