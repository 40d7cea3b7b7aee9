"""Peak memory of one call."""

import os
import tracemalloc
from itertools import accumulate

import torch

os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # silences the profiler


def torch_megabytes(step, device="cpu"):
    """The most that tensors made during one step hold at a time."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        return (torch.cuda.max_memory_allocated() - before) / 1e6
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return max(accumulate(event.nbytes() for event in events if event.name() == "[memory]")) / 1e6


def numpy_megabytes(step):
    """The most that Python and NumPy objects made during one step hold at a time."""
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6
