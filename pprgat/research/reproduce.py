"""Many runs, resumably: each finished run is a file of its own."""

import hashlib
import json
import multiprocessing
import time
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import closing
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pprcore._helpers.files import atomic_path
from pprcore._helpers.progress import progress_bar
from pprgat import datasets
from pprgat.research.experiment import Experiment, Run
from pprgat.training.recipe import Recipe


class Cell(NamedTuple):
    """The runs of one recipe on one data set."""

    dataset: str
    label: str
    recipe: Recipe
    seeds: range


load_dataset = cache(datasets.load)


def run_cells(cells: Sequence[Cell], folder: Path, jobs: int, device: str = "cpu") -> dict[Cell, list[Run]]:
    """Do the runs that `folder` lacks, `jobs` at a time on one thread each, and return all."""
    paths = {(cell, seed): _path(folder, cell, seed) for cell in cells for seed in cell.seeds}
    distinct = {path: (cell, seed, path) for (cell, seed), path in paths.items()}  # equal recipes share their runs
    missing = [arguments for path, arguments in distinct.items() if not path.exists()]
    with (
        progress_bar("runs", len(distinct), shown=True) as advance,
        closing(_run_all(missing, jobs, device)) as finished,
    ):
        advance(len(distinct) - len(missing))
        for note in finished:
            advance(1, note)
    return {cell: [_read(paths[cell, seed]) for seed in cell.seeds] for cell in cells}


def _path(folder: Path, cell: Cell, seed: int) -> Path:
    """Named by the recipe and by which copy of the data it read, so that a change never meets an old result."""
    identity = cell.recipe.model_dump_json() + load_dataset(cell.dataset).caveat
    return folder / cell.dataset / f"{hashlib.sha256(identity.encode()).hexdigest()[:12]}-{seed}.json"


def _read(path: Path) -> Run:
    try:
        return Run(**json.loads(path.read_text())["run"])
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{path} is damaged ({error}); delete it to repeat that run") from None


def _run_all(missing: Sequence[tuple[Cell, int, Path]], jobs: int, device: str) -> Generator[str, None, None]:
    """No run waits in the pool's queue, where Ctrl-C could not cancel it."""
    waiting, running = iter(missing), set[Future[str]]()
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker) as pool:
        while running := running | {pool.submit(_run, *run, device) for run in islice(waiting, jobs - len(running))}:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)


def _start_worker() -> None:
    import torch

    # The first optimizer imports torch's compiler, which would be charged to the first run.
    torch.optim.Adam([torch.zeros(1)])
    torch.set_num_threads(1)


@lru_cache(maxsize=1)
def _experiment(dataset: str, recipe: Recipe, device: str) -> Experiment:
    # Processor time, so that jobs which share the cores are not charged for each other.
    return Experiment(load_dataset(dataset), recipe, device=device, clock=time.process_time)


def _run(cell: Cell, seed: int, path: Path, device: str) -> str:
    run = _experiment(cell.dataset, cell.recipe, device).run(seed)
    with atomic_path(path) as draft:
        draft.write_text(json.dumps({"model": cell.label, "run": run._asdict()}))
    return f"{cell.label} on {cell.dataset}"
