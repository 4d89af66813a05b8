"""The memory that the process may use, with made-up control groups and limits."""

import resource

import pytest

from pprcore._helpers import checks

UNLIMITED_V1 = "9223372036854771712"


@pytest.fixture
def limit(tmp_path, monkeypatch):
    def limit(groups=None, files=(), ulimits=()):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        if groups is not None:
            (tmp_path / "own").write_text(f"{groups}\n")
        monkeypatch.setattr(resource, "getrlimit", lambda kind: (dict(ulimits).get(kind, resource.RLIM_INFINITY), -1))
        checks.memory_bytes.cache_clear()
        return checks.memory_bytes()

    monkeypatch.setattr(checks, "CGROUPS", tmp_path)
    monkeypatch.setattr(checks, "OWN_CGROUPS", tmp_path / "own")
    yield limit
    checks.memory_bytes.cache_clear()


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": 5000}),
        ("0::/user.slice/a:b.scope", {"user.slice/a:b.scope/memory.max": 5000, "user.slice/memory.max": 9000}),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 5000, "other/memory.max": 1}),
        ("4:memory:/docker/hidden\n0::/", {"memory/memory.limit_in_bytes": 5000}),
        (
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job/step",
            {
                "memory/slurm/job/step/memory.limit_in_bytes": UNLIMITED_V1,
                "memory/slurm/job/memory.limit_in_bytes": 5000,
                "memory/other/memory.limit_in_bytes": 1,
            },
        ),
    ],
)
def test_the_lowest_limit_of_the_own_group_and_those_above_it_counts(limit, groups, files):
    assert limit(groups, files) == 5000


def test_without_limits_it_is_the_machines_memory(limit):
    machine = limit()
    assert machine > 2**28
    assert limit("4:memory:/\n0::/", {"memory/memory.limit_in_bytes": UNLIMITED_V1, "memory.max": "max"}) == machine


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_ulimit_counts(limit, kind):
    assert limit("0::/", {"memory.max": 9000}, {kind: 5000}) == 5000
    with pytest.raises(MemoryError, match="The table needs"):
        checks.fits_memory(5001, "The table")
