"""Processes that share a pass over all nodes, by taking its chunks in turn."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple


class Turns(NamedTuple):
    """By default, one process alone."""

    rank: int = 0
    size: int = 1
    #: From this process's value to every process's, by rank. It waits until all have called it.
    gather: Callable[[Any], list[Any]] = lambda value: [value]

    def starts(self, count: int, rows: int) -> range:
        """The first node of each of this process's chunks of `rows` nodes. Without nodes, there is one empty chunk."""
        return range(0, max(count, 1), rows)[self.rank :: self.size]

    def exchanged[T](self, own: Iterable[T]) -> Iterator[T]:
        """The results of all chunks in their order, from those of this process's."""
        own = iter(own)
        while results := [result for result in self.gather(next(own, None)) if result is not None]:
            yield from results


ALONE = Turns()
