import pytest
from support.devices import WITH_SIMULATOR, use_device
from support.networks import Model


@pytest.fixture(params=WITH_SIMULATOR)
def each_device(request, monkeypatch):
    monkeypatch.setattr(Model, "device", use_device(request))
