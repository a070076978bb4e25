"""A temporal model on a given day, as SQL over structs of its factor tables' columns.

The tables hold the model at the end of its data, so these are departures from that. A null day
stands for that end too.
"""

from dataclasses import replace

from pyspark.sql import Column
from pyspark.sql import functions as F

from mfspark.blocks.stamps import SECONDS_IN_DAY
from mfspark.tables import BINS, DRIFT_DAYS, DRIFT_POWER, Info, Tables


def day_of(time: Column) -> Column:
    return F.floor(time.cast("double") / SECONDS_IN_DAY).cast("int")


def drift_share(user: Column, day: Column) -> Column:
    """How often to add the user's drift. It stops at their first and their last day."""
    first, centre, last = (user["span"][place] for place in range(3))

    def deviation(when: Column) -> Column:
        return F.signum(when - centre) * F.pow(F.abs(when - centre) / DRIFT_DAYS, DRIFT_POWER)

    return deviation(_within(day, first, last)) - deviation(last)


def user_bias(user: Column, day: Column) -> Column:
    place = F.call_function("array_position", user["days"], day).cast("int")
    of_the_day = F.coalesce(F.get(user["day_biases"], place - 1), F.lit(0.0))
    return user["bias"] + drift_share(user, day) * user["bias_drift"] + of_the_day


def item_bias(info: Info, item: Column, day: Column) -> Column:
    first, last = F.lit(info.first_day), F.lit(info.last_day)
    place = F.floor((_within(day, first, last) - first) * BINS / (last - first + 1)).cast("int")
    return item["bias"] + F.get(item["bin_biases"], place)


def tables_at(tables: Tables, day: Column) -> Tables:
    """With the factors and biases of that day."""
    user = F.struct("bias", "bias_drift", "span", "days", "day_biases")
    users = tables.user_factors.withColumn("share", drift_share(user, day).cast("float"))
    factors = F.zip_with("factors", "drift", lambda own, drift: own + F.col("share") * drift)
    users = users.withColumns({"factors": factors, "bias": user_bias(user, day).cast("float")})
    bias = item_bias(tables.info, F.struct("bias", "bin_biases"), day)
    items = tables.item_factors.withColumn("bias", bias)
    return replace(tables, user_factors=users.drop("share"), item_factors=items)


def _within(day: Column, first: Column, last: Column) -> Column:
    return F.greatest(F.least(day, last), first)  # `least` skips a null
