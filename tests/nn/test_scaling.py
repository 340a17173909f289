"""The layers that scale their input, against float64 formulas and their finite differences."""

import pytest
from support.networks import Model

pytestmark = pytest.mark.usefixtures("each_device")


@pytest.mark.parametrize("intercept", [0, 0.25])
def test_slope_and_intercept(intercept):
    model = Model()
    model.free("x", model.random.normal(size=(4, 3)))
    model.layer("out", "slope_intercept", 3, "x", options={"slope": -1.5, "intercept": intercept})
    model.check(lambda w: -1.5 * w["x"] + intercept)


@pytest.mark.parametrize("width", [1, 3])
def test_scaling(width):
    model = Model()
    model.free("scale", model.random.normal(size=(4, 1)))
    model.free("x", model.random.normal(size=(4, width)))
    model.layer("out", "scaling", width, "scale", "x")
    model.check(lambda w: w["scale"] * w["x"])
