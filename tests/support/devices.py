"""Runs one test on each device."""

import pytest

import paddle_lite as pl
from paddle_lite.tables.devices import on_host, open_device

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def on_device(device, array):
    return open_device(device).upload(array)


class TableOn(pl.SparseTable):
    """Its lookups come back to the host, where tests can compare them."""

    def __init__(self, device, *arguments, **options):
        super().__init__(*arguments, **options, device=device)

    def lookup(self, *arguments, **options):
        return on_host(super().lookup(*arguments, **options))
