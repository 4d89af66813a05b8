"""Replaying a step as a CUDA graph, which spares small graphs the cost of launching each kernel."""

from collections.abc import Callable

import torch


def replayable[T](step: Callable[[], T], warm_ups: int = 3) -> Callable[[], T]:
    """Run `step` `warm_ups` times, then record it on the current GPU without running it.

    Each call of the result repeats the recorded kernels on the same tensors, with fresh dropout,
    and overwrites what the last call returned. Python numbers, such as a learning rate, are frozen.
    An optimiser needs ``capturable=True``.
    """
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(warm_ups):  # compiling kernels and making optimiser state cannot be recorded
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream):
        result = step()

    def replay() -> T:
        graph.replay()
        return result

    replay.__dict__["step"] = step  # the graph holds only the addresses of the step's tensors
    return replay
