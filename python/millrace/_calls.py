"""What both ends need to call the extension."""

import operator
import time
from collections.abc import Iterator

# Python runs its signal handlers between two waits of this length.
SLICE_SECONDS = 0.05


def slices(timeout: float | None, since: float | None = None) -> Iterator[int]:
    """Waits, in nanoseconds, that add up to `timeout`. There is at least one."""
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"a timeout is None or at least 0 seconds, not {timeout}")
    start = time.monotonic() if since is None else since
    while True:
        left = float("inf") if timeout is None else start + timeout - time.monotonic()
        yield int(1e9 * max(0, min(left, SLICE_SECONDS)))
        if left <= SLICE_SECONDS:
            return


def options(**given: str | float | None) -> list[str]:
    return [f"{name}={value}" for name, value in given.items() if value is not None]


def checked_name(name: str) -> str:
    if "\0" in name:
        raise ValueError("a stream's name cannot hold a null character")
    return name


def checked_time(number: int) -> int:
    if not 0 <= operator.index(number) < 2**64:
        raise ValueError(f"a time is from 0 to 2**64 - 1, not {number}")
    return operator.index(number)
