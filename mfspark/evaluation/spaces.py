"""The settings that a search tries. No Spark here."""

import itertools
import math
import numbers
import random
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from mfspark.checked import kinds_of, refuse_unknown
from mfspark.errors import SettingError
from mfspark.settings import TrainingSettings

MOST_TRIALS = 10_000
# These shape the blocks, which are cut once.
_FIXED = "implicit", "temporal", "duplicates", "engine", "blocks", "worker_memory_mb"


def candidates(
    base: TrainingSettings, space: Mapping[str, Any], trials: int | None
) -> list[dict[str, Any]]:
    """Checked changes to `base`: the whole grid, or so many distinct random ones.

    A list holds values to try. A tuple (low, high) is a range, drawn from on a log scale.
    """
    _check(base, space, trials)
    if trials is None:
        drawn = [dict(zip(space, row, strict=True)) for row in itertools.product(*space.values())]
    else:
        generator, distinct = random.Random(base.seed), {}
        kinds = {field.name: kinds_of(field) for field in fields(base)}
        for _ in range(50 * trials):
            changes = {
                name: _draw(generator, values, float not in kinds[name])
                for name, values in space.items()
            }
            distinct[repr(changes)] = changes
            if len(distinct) == trials:
                break
        drawn = list(distinct.values())
    checked = (replace(base, **changes) for changes in drawn)
    return [{name: getattr(settings, name) for name in space} for settings in checked]


def _check(base: TrainingSettings, space: Mapping[str, Any], trials: int | None) -> None:
    if not isinstance(space, Mapping) or not space:
        raise SettingError("There is nothing to search. Give, say, {'rank': [16, 32]}.")
    refuse_unknown(space, base.names())
    for name, values in space.items():
        if name in _FIXED:
            raise SettingError(f"All trials share {name}. Run one search for each of its values.")
        if isinstance(values, tuple):
            numeric = len(values) == 2 and all(isinstance(end, numbers.Real) for end in values)
            if not (numeric and 0 < values[0] < values[1] < math.inf and trials):
                raise SettingError(
                    f"The range {values} of {name} needs two rising positive numbers, and trials. "
                    "For a grid, give a list."
                )
        elif not isinstance(values, list | range | np.ndarray) or not len(values):
            raise SettingError(f"{name} cannot be searched over {values!r}. Give a list of values.")
    count = math.prod(map(len, space.values())) if trials is None else trials
    if not isinstance(count, int) or not 1 <= count <= MOST_TRIALS:
        raise SettingError(f"A search cannot have {count} trials. Set 1 to {MOST_TRIALS:,}.")


def _draw(generator: random.Random, values: Any, whole: bool) -> Any:
    if not isinstance(values, tuple):
        return generator.choice(list(values))
    value = math.exp(generator.uniform(*map(math.log, values)))
    return round(value) if whole else min(max(float(f"{value:.3g}"), values[0]), values[1])
