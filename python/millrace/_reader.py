"""The subscribing end."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import pyarrow

from . import _native
from ._calls import checked_name, checked_time, options, slices


@dataclass
class Capsules:
    """Hands Arrow's structs to pyarrow."""

    schema: object
    rows: object = None

    def __arrow_c_schema__(self) -> object:
        return self.schema

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return self.schema, self.rows


class Reader:
    """Subscribes to a named stream.

    Its batches may be kept for any time. If a publisher dies, it gives all that was sent and then
    raises `Error`. `timeout` is the default for its waits, in seconds. With `strings="binary"`
    text need not be UTF-8. The other keywords are C++'s `SubscribeOptions`.
    """

    def __init__(
        self,
        name: str,
        *,
        timeout: float | None = None,
        strings: Literal["utf8", "binary"] | None = None,
        id: str | None = None,
        acknowledges: bool = False,
        publisher_timeout: float | None = None,
        spin: float | None = None,
        unix_group: str | None = None,
        attach_timeout: float | None = None,
    ) -> None:
        given = options(
            strings=strings,
            id=id,
            acknowledges="yes" if acknowledges else None,
            publisher_timeout=publisher_timeout,
            spin=spin,
            unix_group=unix_group,
            attach_timeout=attach_timeout,
        )
        self._name = name
        self._timeout = timeout
        self._end = _native.Reader(checked_name(name), given)

    @property
    def schema(self) -> pyarrow.Schema:
        """The batches' schema. It waits for a publisher."""
        for wait in slices(self._timeout):
            if (found := self._end.schema(wait)) is not None:
                return pyarrow.schema(Capsules(found))
        raise TimeoutError(f'stream "{self._name}" has no publisher yet')

    @property
    def frontier(self) -> int:
        """The earliest time that may still come. Only receiving moves it."""
        return self._end.frontier()

    @property
    def ended(self) -> bool:
        """Whether the stream's end has been received."""
        return self._end.ended()

    @property
    def missed(self) -> range:
        """The times that it came too late for. It gets all from `missed.stop` on."""
        time, missed_from = self._end.start()
        return range(missed_from, time)

    def receive(self, timeout: float | None = None) -> tuple[int, pyarrow.RecordBatch] | None:
        """The next batch and its time, or None if the frontier has moved or the stream has ended.

        It raises `TimeoutError` if none of that happens in time.
        """
        for wait in slices(self._timeout if timeout is None else timeout):
            status, time, schema, rows = self._end.next(wait)
            if status == _native.OK:
                return time, pyarrow.record_batch(Capsules(schema, rows))
            if status != _native.TIMEOUT:
                return None
        raise TimeoutError(f'nothing has come on stream "{self._name}"')

    def acknowledge(self, time: int | None = None) -> None:
        """Says that all records before `time`, or else before `frontier`, are safe.

        It needs `acknowledges=True`. Publishers keep the others, and a successor with the same `id`
        gets them again. Once the stream has ended, this gives up the subscription.
        """
        self._end.acknowledge(self.frontier if time is None else checked_time(time))

    def __iter__(self) -> Iterator[tuple[int, pyarrow.RecordBatch]]:
        while not self.ended:
            if (received := self.receive()) is not None:
                yield received

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The batches that are still to come, without their times or a timeout."""
        if self.ended:
            raise _native.Error(f'stream "{self._name}" was read to its end: keep it as a table')
        # Inside the consumer, Ctrl-C would first become an error of its own.
        for wait in slices(None):
            if self._end.schema(wait) is not None:
                break
        return self._end.stream()

    def close(self) -> None:
        """Leaves the stream. Batches that were received stay valid."""
        self._end.close()

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
