"""Paired timing: contenders take turns, so that a drifting machine treats them alike."""

import time
from collections.abc import Callable, Mapping

import numpy as np

# Long enough for the spinning threads of OpenMP and the like to fall asleep.
REST_SECONDS = 0.05
# After a rest, calls far shorter than this would be timed on a core that is still waking.
WARM_UP_SECONDS = 0.005


def time_in_turns(
    calls: Mapping[str, Callable[[], object]], rounds: int, warm_up: int = 1
) -> dict[str, list[float]]:
    """Milliseconds for each call in each round. Each timed call follows a rest and a warm-up."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(REST_SECONDS)
            warm = time.perf_counter() + WARM_UP_SECONDS
            for _ in range(warm_up):
                call()
            while warm_up and time.perf_counter() < warm:
                call()
            start = time.perf_counter()
            call()
            times[name].append(1000 * (time.perf_counter() - start))
    return times


def milliseconds(time: float) -> str:
    return f"{time:.0f}" if time >= 10 else f"{time:.2g}"


def cell(times: Mapping[str, list[float]], name: str, ours: str) -> str:
    """The median time, and for a rival the median of its ratios to ours."""
    shown = milliseconds(float(np.median(times[name])))
    if name == ours or ours not in times:
        return shown
    return f"{shown} ({np.median(np.divide(times[name], times[ours])):.1f}x)"
