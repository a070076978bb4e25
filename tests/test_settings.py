import numpy as np
import pytest

from mfspark.errors import SettingError
from mfspark.settings import ALSSettings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rank": 0}, "rank cannot be 0. Set it to a whole number from 1 to 512"),
        ({"rank": 513}, "from 1 to 512"),
        ({"rank": 8.5}, "whole number"),
        ({"rank": True}, "whole number"),
        ({"rank": None}, "whole number"),
        ({"reg": -1}, "at least 0"),
        ({"reg": float("nan")}, "reg cannot be nan"),
        ({"reg": float("inf")}, "reg cannot be inf"),
        ({"solver": "lu"}, "'cg' or 'exact'"),
        ({"implicit": "yes"}, "true or false"),
        ({"iteration": 3}, "Did you mean 'iterations'"),
        ({"implicit": True, "biases": "learned"}, "no biases"),
        ({"unobserved_weight": 0.1}, "Set implicit"),
        ({"implicit": True, "history": "user"}, "for ratings"),
        ({"temporal": True, "biases": "static"}, "Leave biases out"),
        ({"temporal": True, "nonnegative": True}, "Drop temporal"),
    ],
)
def test_bad_settings_name_the_remedy(settings, message):
    with pytest.raises(SettingError, match=message):
        ALSSettings(**settings)


def test_numpy_numbers_become_plain_ones():
    settings = ALSSettings(rank=np.int64(8), alpha=np.float32(2))
    assert (type(settings.rank), type(settings.alpha)) == (int, float)


def test_latest_needs_times():
    with pytest.raises(SettingError, match="time_col"):
        ALSSettings(duplicates="latest").resolved(has_times=False)
