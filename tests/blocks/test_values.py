import numpy as np
import pytest

from mfspark.blocks.values import Values


@pytest.mark.parametrize(("distinct", "code_bytes"), [(10, 1), (256, 1), (257, 2), (90_000, 8)])
def test_values_take_the_narrowest_code(distinct, code_bytes):
    values = np.arange(100_000, dtype=np.float32) % distinct
    coded = Values.of(values, 1.0)
    assert coded.codes.itemsize == code_bytes
    np.testing.assert_array_equal(coded.decoded()[0], values)


@pytest.mark.parametrize("sizes", [(200, 200), (3_000, 70_000), (4_000,) * 20])
def test_joining_keeps_values_when_codes_must_widen(sizes):
    values = np.arange(sum(sizes), dtype=np.float32)
    parts = [Values.of(part, 2 * part) for part in np.split(values, np.cumsum(sizes)[:-1])]
    np.testing.assert_array_equal(Values.joined(parts).decoded(), [values, 2 * values])
