import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=1500)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("PPRGAT_DATA"):
        pytest.skip("set PPRGAT_DATA to a folder of real data (docs/training.md)")
    return Path(os.environ["PPRGAT_DATA"])


@pytest.fixture(scope="session")
def cora(data_folder):
    from pprgat import datasets

    return datasets.load("cora")
