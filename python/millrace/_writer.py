"""The publishing end."""

import time as clock
from types import TracebackType
from typing import Literal, Protocol

import pyarrow

from . import _native
from ._calls import checked_name, checked_time, options, slices


class ArrowSchema(Protocol):
    def __arrow_c_schema__(self) -> object: ...


class ArrowBatch(Protocol):
    def __arrow_c_array__(self) -> tuple[object, object]: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class Writer:
    """Publishes a named stream.

    Only `close`, or the end of a `with` block without an exception, ends it. Otherwise its
    subscribers get what was sent, and then an error. The keywords are C++'s `PublishOptions`.
    """

    def __init__(
        self,
        name: str,
        schema: ArrowSchema,
        *,
        subscribers: int | None = None,
        publishers: int | None = None,
        index: int | None = None,
        when_deserted: Literal["fail", "wait"] | None = None,
        memory_bytes: int | None = None,
        largest_bytes: int | None = None,
        batch_bytes: int | None = None,
        spin: float | None = None,
        unix_group: str | None = None,
        attach_timeout: float | None = None,
    ) -> None:
        if not hasattr(schema, "__arrow_c_schema__"):
            raise TypeError(f"the schema must be Arrow's, as table.schema is, not {type(schema)}")
        given = options(
            subscribers=subscribers,
            publishers=publishers,
            index=index,
            when_deserted=when_deserted,
            memory_bytes=memory_bytes,
            largest_bytes=largest_bytes,
            batch_bytes=batch_bytes,
            spin=spin,
            unix_group=unix_group,
            attach_timeout=attach_timeout,
        )
        self._end = _native.Writer(checked_name(name), schema.__arrow_c_schema__(), given)

    @property
    def time(self) -> int:
        """The first time that is not complete: 0, or where a dead predecessor left off."""
        return self._end.time()

    def send(
        self,
        data: ArrowBatch | ArrowStream,
        *,
        time: int | None = None,
        timeout: float | None = None,
    ) -> None:
        """Sends a table, a record batch or a data frame, at `time` or else at `self.time`.

        It waits while the stream is full. After `timeout` seconds it raises `TimeoutError`, whose
        `rows_sent` says how many rows have gone.
        """
        at = self.time if time is None else checked_time(time)
        if hasattr(data, "__arrow_c_array__"):
            batches = [data]
        elif hasattr(data, "__arrow_c_stream__"):
            batches = pyarrow.RecordBatchReader.from_stream(data)
        else:
            raise TypeError(f"send takes a table, a record batch or a data frame, not {type(data)}")
        start = clock.monotonic()
        rows_before = 0
        for batch in batches:
            schema, rows = batch.__arrow_c_array__()
            sent = 0
            for wait in slices(timeout, start):
                finished, sent = self._end.send(schema, rows, at, wait, sent)
                if finished:
                    break
            else:
                error = TimeoutError(f"the stream is full, after {rows_before + sent} rows")
                vars(error)["rows_sent"] = rows_before + sent
                raise error
            rows_before += sent

    def advance_to(self, time: int) -> None:
        """Completes all times before `time`. It never waits."""
        self._end.advance_to(checked_time(time))

    def close(self) -> None:
        """Ends the stream. It never waits: what is unread stays until it is read."""
        self._end.close()

    def abort(self) -> None:
        """Leaves as a publisher that has failed."""
        self._end.abort()

    def __enter__(self) -> "Writer":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()
