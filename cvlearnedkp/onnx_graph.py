"""A network run by ONNX Runtime."""

import ctypes
import os
import weakref
from typing import cast

import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .threads import thread_count

# Unless told before it is imported, ONNX Runtime reports its use to Microsoft, from a thread that
# also crashes forked children as they exit. If the program imported it first, the call is what is
# left to do. A user who has set the variable has chosen already.
_TELEMETRY_OFF = os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1") == "1"

import onnxruntime  # noqa: E402

if _TELEMETRY_OFF:
    onnxruntime.disable_telemetry_events()

# Other modules take onnxruntime from here, so that it is never imported before the lines above.
__all__ = ["OnnxGraph", "onnxruntime"]

_sessions: weakref.WeakSet[onnxruntime.InferenceSession] = weakref.WeakSet()


def _keep_inherited_sessions() -> None:
    # Freeing a session joins its threads, which a forked child lacks, so they are never freed.
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


os.register_at_fork(after_in_child=_keep_inherited_sessions)


class OnnxGraph:
    most_pixels: float = 2048**2

    def __init__(self, graph: bytes) -> None:
        self._graph = graph
        self._current = (os.getpid(), thread_count()), self._open(thread_count())
        session = self._current[1]
        self._inputs = [node.name for node in session.get_inputs()]
        self.input_widths: list[int] = [node.shape[-1] for node in session.get_inputs()]
        self.output_widths: list[int] = [node.shape[-1] for node in session.get_outputs()]

    def __call__(self, *inputs: NDArray[np.float32], keep: str = "") -> list[NDArray[np.float32]]:
        wanted = os.getpid(), thread_count()
        opened_for, session = self._current
        if opened_for != wanted:
            session = self._open(wanted[1])
            self._current = wanted, session
        feed = dict(zip(self._inputs, inputs, strict=True))
        return cast(list[NDArray[np.float32]], session.run(None, feed))

    def _open(self, threads: int) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Threads spin between layers, but must not once the kernels or the caller need the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # It would keep a plan for every image size that it has seen.
        options.enable_mem_pattern = False
        try:
            session = onnxruntime.InferenceSession(self._graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no narrower base.
            raise InputError(f"the model holds a network that cannot be run: {error}") from error
        _sessions.add(session)
        return session
