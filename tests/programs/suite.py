"""Tests for pytest, of which one has a fixture that resets the device."""
import ctypes as C

import driver
import pytest


@pytest.fixture(scope="session")
def weights():
    driver.check(driver.cu.cuCtxSetCurrent(driver.retain_primary()))
    buffer = driver.allocate(64)
    return lambda: driver.cu.cuMemsetD8_v2(buffer, 0, C.c_size_t(1))


@pytest.fixture
def backend(request):
    yield
    if request.param == "a::b":
        driver.cu.cuDevicePrimaryCtxReset_v2(0)


class TestModel:
    @pytest.mark.parametrize("backend", ["eager", "a::b"], indirect=True)
    def test_export(self, weights, backend):
        assert weights() == 0


@pytest.mark.parametrize("batch", range(8))
def test_predict(weights, batch):
    assert weights() == 0
