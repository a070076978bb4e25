"""The checks that need no held-out data. Each gives the reasons to refuse a version."""

from concurrent.futures import ThreadPoolExecutor

from pyspark.sql import functions as F

from mfspark.store.layouts import ITEMS, USERS
from mfspark.store.ledger import Version
from mfspark.tables import Tables


def not_finite(tables: Tables) -> list[str]:
    frames = {USERS: tables.user_factors, ITEMS: tables.item_factors}

    def count(table: str) -> int:
        sizes = ["0F"]
        for name, kind in frames[table].dtypes:
            if kind == "array<float>":
                sizes += f"array_max({name})", f"-array_min({name})"
            elif kind == "float":
                sizes.append(f"abs({name})")
        # To Spark, NaN is the greatest of all.
        sound = f"greatest({', '.join(sizes)}) < float('inf') AND bias IS NOT NULL"
        sound += f" AND size(factors) <=> {tables.info.settings['rank']}"
        return frames[table].where(~F.expr(sound)).count()

    with ThreadPoolExecutor() as pool:
        counts = dict(zip(frames, pool.map(count, frames), strict=True))
    return [f"{n:,} rows of {table} are not finite vectors" for table, n in counts.items() if n]


def falls(version: Version, current: Version, most: float) -> list[str]:
    before, now = vars(current.info.counts), vars(version.info.counts)
    return [
        r
        for name in ("ratings", "users", "items")
        for r in fall(name, before[name], now[name], most)
    ]


def fall(name: str, before: int, now: int, most: float) -> list[str]:
    if now >= (1 - most) * before:
        return []
    return [
        f"{name} fell by {1 - now / before:.0%}, from {before:,} to {now:,} (max_fall is {most:g})"
    ]
