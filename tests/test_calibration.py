import runpy
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "calibration.py")


@pytest.mark.parametrize("kind", SCRIPT["KINDS"])
def test_ranks_are_uniform(kind):
    count = 60
    coverage, p_values, sound = SCRIPT["calibrate"](kind, count)
    assert coverage.min() > 0.95 - 3.5 * (0.95 * 0.05 / count) ** 0.5
    assert p_values.min() > 0.001
    assert sound > 0.95
