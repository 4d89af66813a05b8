"""The push on the workers of a Dask cluster.

Dask places, retries and moves the tasks, which hold sources only. A task that finds no graph on its worker says so,
the worker gets a copy under a key of its own, and the task is submitted again. With one shared key, Dask's memory
manager would drop and resend the copies of idle workers, and the last holder's death would end the job. A worker
plugin would outlive a killed client, whereas Dask frees these copies with it.
"""

import secrets
from collections.abc import Generator
from concurrent.futures import CancelledError
from copy import deepcopy
from itertools import count
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pprcore._helpers.extras import require
from pprcore.ppr.push import Chunk, Push
from pprcore.ppr.signature import push_signature, sample_of

require("distributed", "dask")

from distributed import Client, Future, KilledWorker, as_completed, get_worker  # noqa: E402
from distributed.client import ClosedClientError  # noqa: E402

# A task lasts some tenths of a second, against Dask's few milliseconds for it.
TASK_ENTRIES = 2**19
# In units of `Push.work`.
TASK_WORK = 6e8
TASKS_PER_THREAD = 4
#: What all unfinished tasks may return together, however large the cluster.
WINDOW_ENTRIES = 2**26
#: Copies of the graph per worker without a finished row, after which the workers cannot be holding it.
MAX_COPIES = 4
_CHECKING = Lock()


class Lacking(NamedTuple):
    """The answer of a worker that does not hold the graph."""

    address: str
    key: str


class Copy:
    """What a worker holds: the graph, the options, and the bits that the client's push gives."""

    def __init__(self, push: Push, sample: NDArray[np.int32]) -> None:
        self.push, self.sample, self.signature = push, sample, push_signature(push, sample)
        self.checked = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(deepcopy(state))  # Dask delivers arrays at any address, and the kernel needs them aligned

    def check(self, address: str) -> None:
        with _CHECKING:  # the first thread also fills the graph's caches for the others
            if not self.checked and push_signature(self.push, self.sample) != self.signature:
                raise ValueError(f"The push of worker {address} gives other bits: install the same pprgat everywhere")
            self.checked = True


def _rows(job: str, sources: NDArray[np.int32]) -> list[Chunk] | Lacking:
    worker = get_worker()
    key = f"graph-{job}-{worker.id}"
    copy: Any = worker.data.get(key)
    if copy is None:
        return Lacking(worker.address, key)
    copy.check(worker.address)
    return copy.push.rows(sources.copy())  # aligned


class ClusterPush:
    """One push on one cluster."""

    def __init__(self, push: Push, client: Client) -> None:
        if not isinstance(client, Client):
            raise TypeError(f"client must be a dask.distributed.Client, not {type(client).__name__}")
        if client.asynchronous:
            raise ValueError("client must be synchronous")
        if client.status != "running":
            raise ValueError(f"client is {client.status}")
        self.push, self.client = push, client
        self.name, self.serials = secrets.token_hex(8), count()
        self.copies: dict[str, Future] = {}
        self.fruitless_copies = self.most_workers = 0
        self._look_at_workers()

    def stream(self, sources: NDArray[np.int32]) -> Generator[Chunk, None, None]:
        """Yield all rows in order, holding a few tasks' worth for each of the cluster's threads."""
        copy = Copy(self.push, sample_of(sources))
        arrivals = as_completed(loop=self.client.loop, with_results=True)
        running: dict[Future, slice] = {}
        arrived: dict[int, tuple[int, list[Chunk]]] = {}
        submitted = yielded = 0

        def submit(span: slice) -> None:
            key = f"ppr-{self.name}", next(self.serials)
            future = self.client.submit(_rows, self.name, sources[span], key=key)
            running[future] = span
            arrivals.add(future)

        try:
            while yielded < len(sources):
                while submitted < len(sources) and len(running) + len(arrived) < TASKS_PER_THREAD * self.threads:
                    span = slice(submitted, min(submitted + self._task_size(len(sources)), len(sources)))
                    submit(span)
                    submitted = span.stop
                future, answer = next(arrivals)
                span = running.pop(future)
                future.release()
                if isinstance(answer, CancelledError):
                    raise answer
                if isinstance(answer, Lacking):
                    self._send(copy, answer)
                    submit(span)
                    continue
                self.fruitless_copies = 0
                arrived[span.start] = span.stop, answer
                while yielded in arrived:
                    yielded, parts = arrived.pop(yielded)
                    yield from parts
        except (CancelledError, ClosedClientError) as error:
            raise ConnectionError(f"The Dask scheduler was lost, or the job was cancelled: {error}") from error
        except KilledWorker as error:
            raise _workers_die(error) from error
        finally:
            for future in (*running, *self.copies.values()):
                future.release()  # which also cancels
            self.copies.clear()

    def _task_size(self, total: int) -> int:
        work, tasks = self.push.work, TASKS_PER_THREAD * self.threads
        entries = min(TASK_ENTRIES, WINDOW_ENTRIES / tasks)
        return max(1, int(min(TASK_WORK / work, entries / min(self.push.k, work), total / tasks)))

    def _look_at_workers(self) -> dict[str, int]:
        workers = self.client.nthreads()
        self.threads = max(1, sum(workers.values()))
        self.most_workers = max(self.most_workers, len(workers))
        for address in self.copies.keys() - workers.keys():
            self.copies.pop(address).release()  # a retired worker hands its copy to another
        return workers

    def _send(self, copy: Copy, to: Lacking) -> None:
        if to.address not in self._look_at_workers():
            return
        sent = self.copies.get(to.address)
        if sent is not None and to.address in self.client.who_has([sent]).get(to.key, ()):
            return  # the task ran before the copy came
        self.fruitless_copies += 1
        if self.fruitless_copies > MAX_COPIES * self.most_workers:
            raise _workers_die("the graph was sent again and again, and no row came back")
        try:
            self.copies[to.address] = self.client.scatter({to.key: copy}, workers=[to.address])[to.key]
        except (OSError, KeyError):  # it has just died or paused; if it runs another task, it asks again
            return


def _workers_die(cause: object) -> OSError:
    return OSError(f"Dask's workers keep dying or pausing, most likely for lack of memory for the graph: {cause}")
