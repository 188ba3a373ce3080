"""CUDA graphs for repeated work: a frame takes hundreds of launches, each dearer than its sums."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor

type Work = Callable[..., list[Tensor]]
type Replay = Callable[[Sequence[Tensor]], list[Tensor]]

MOST_GRAPHS = 8  # Each holds all the memory that its work uses.
MOST_REMEMBERED = 64
CALLS_BEFORE_CAPTURE = 2  # They warm up cuDNN, and spare sizes that never return.


class CudaGraph:
    def __init__(self, work: Work, examples: Sequence[Tensor]) -> None:
        self._inputs = [example.clone() for example in examples]
        self._graph, self._finished = torch.cuda.CUDAGraph(), torch.cuda.Event()
        # Libraries set themselves up for each thread and stream, which a capture forbids.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            work(*self._inputs)
        with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
            self._outputs = work(*self._inputs)
        torch.cuda.current_stream().wait_stream(stream)

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        # The last caller may have used another stream, and the buffers are the same.
        torch.cuda.current_stream().wait_event(self._finished)
        for own, given in zip(self._inputs, inputs, strict=True):
            own.copy_(given)
        self._graph.replay()
        outputs = [output.clone() for output in self._outputs]
        self._finished.record()
        return outputs


class ReplayCache:
    def __init__(self, capture: Callable[[Work, Sequence[Tensor]], Replay]) -> None:
        self._capture = capture
        self._calls: OrderedDict[Hashable, int] = OrderedDict()
        self._replays: OrderedDict[Hashable, Replay] = OrderedDict()
        self._lock = threading.Lock()

    def run(self, key: Hashable, work: Work, inputs: Sequence[Tensor]) -> list[Tensor]:
        key = key, *(tuple(each.shape) for each in inputs)
        with self._lock:
            if key not in self._replays:
                self._calls[key] = self._calls.pop(key, 0) + 1
                if len(self._calls) > MOST_REMEMBERED:
                    self._calls.popitem(last=False)
                # Once the cache is full a size must prove itself, or a cycle of sizes would be
                # captured on every turn.
                full = len(self._replays) == MOST_GRAPHS
                if self._calls[key] <= CALLS_BEFORE_CAPTURE * (50 if full else 1):
                    return work(*inputs)
                del self._calls[key]
                if full:
                    self._replays.popitem(last=False)
                self._replays[key] = self._capture(work, inputs)
            self._replays.move_to_end(key)
            return self._replays[key](inputs)
