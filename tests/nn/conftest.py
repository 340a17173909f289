import pytest
from support.devices import DEVICES
from support.networks import Model


@pytest.fixture(params=DEVICES)
def each_device(request, monkeypatch):
    monkeypatch.setattr(Model, "device", request.param)
