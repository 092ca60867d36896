"""Everything that needs a GPU: ``make test-gpu``. Without one, these tests skip."""

import pytest

from sepnb._hardware import best_device, gpu_fault


@pytest.fixture(scope="session", autouse=True)
def gpu():
    if (device := best_device()).type == "cpu":
        pytest.skip(gpu_fault() or "there is no GPU")
    return device


@pytest.fixture(scope="session")
def cuda(gpu):
    if gpu.type != "cuda":
        pytest.skip("needs CUDA")
    return gpu
