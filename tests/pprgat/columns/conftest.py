import datetime as dt

import numpy as np
import polars as pl
import pytest


@pytest.fixture
def people():
    """A maker of frames with every kind of column."""

    def people(rows=600, seed=0):
        random = np.random.default_rng(seed)
        days = random.integers(3000, size=rows).tolist()
        words = random.zipf(1.5, (rows, 6))
        return pl.DataFrame(
            {
                "income": random.lognormal(10, 1, rows),
                "age": pl.Series(random.integers(18, 80, rows)).scatter(np.arange(0, rows, 7), None),
                "member": random.random(rows) < 0.3,
                "joined": [dt.date(2015, 1, 1) + dt.timedelta(day) for day in days],
                "seen": [dt.datetime(2020, 1, 1, tzinfo=dt.UTC) + dt.timedelta(hours=day) for day in days[::-1]],
                "stay": [dt.timedelta(seconds=day) for day in days],
                "city": pl.Series(random.choice(["Paris", "Rome", "Oslo"], rows)).scatter([0], None),
                "bio": [" ".join(f"w{word}" for word in row) for row in words],
                "vector": [None, *random.standard_normal((rows - 1, 3)).tolist()],
                "tags": [[f"t{word}" for word in row[: row[0] % 4]] for row in words],
            }
        )

    return people
