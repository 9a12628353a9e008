"""Taking figures, and showing them beside their targets."""

import ctypes
from time import clock_gettime

import psutil


def cpu_seconds(process):
    """Of all its threads, and finer than the 10 ms that psutil gives."""
    if process is None:
        return 0.0
    clock = ctypes.c_int()
    require(ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock)) == 0, "the process has ended")
    return clock_gettime(clock.value)


def resident_mb(process):
    return psutil.Process(process.pid).memory_info().rss / 1e6


def show(name, figures, ratio=None, *, least=None, most=None):
    verdict = ""
    if ratio is not None:
        met = (least is None or ratio >= least) and (most is None or ratio <= most)
        target = " and ".join(f"{sign} {bound:.3g}x" for sign, bound in ((">=", least), ("<=", most)) if bound)
        verdict = f"{ratio:6.2f}x   target {target}{'' if met else '   MISSED'}"
    print(f"{name:<44}{figures:<36}{verdict}".rstrip(), flush=True)


def require(condition, what):
    if not condition:
        raise SystemExit(f"Not a valid measurement: {what}")
