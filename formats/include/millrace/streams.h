/* Named streams from C and other languages, as Apache Arrow's record batches.
 *
 * A writer or a reader belongs to one thread at a time. The arrays that a reader gives may be kept
 * for any time, also after it is closed, and released on any thread.
 *
 * `options` is null, or a list of strings "NAME=VALUE" that ends with null. A timeout is in
 * nanoseconds, and a negative one never ends. */
#pragma once

#include <millrace/arrow/abi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming, performance-enum-size) */
typedef struct millrace_writer millrace_writer;
typedef struct millrace_reader millrace_reader;

typedef enum millrace_status {
  MILLRACE_ERROR = -1, /* `millrace_error` says why. */
  MILLRACE_OK = 0,
  MILLRACE_TIMEOUT = 1,
  MILLRACE_PROGRESS = 2, /* There is no batch, but the frontier has moved. */
  MILLRACE_END = 3
} millrace_status;
/* NOLINTEND(modernize-use-using, readability-identifier-naming, performance-enum-size) */

/* The message of this thread's last MILLRACE_ERROR, valid until its next. */
const char* millrace_error(void);

/* Attaches without waiting for subscribers. The schema stays the caller's. */
millrace_status millrace_writer_open(const char* name, const struct ArrowSchema* schema,
                                     const char* const* options, millrace_writer** writer);
/* Sends the rows of `batch` from `*sent` on, at `time`, and adds to `*sent` those that have gone:
 * after a timeout, call it again. `sent` may be null if there is no timeout. The batch stays the
 * caller's, and is checked as a whole before its first row goes. */
millrace_status millrace_writer_send(millrace_writer* writer, const struct ArrowSchema* schema,
                                     const struct ArrowArray* batch, uint64_t time, int64_t timeout,
                                     int64_t* sent);
/* Completes all times before `time`. */
millrace_status millrace_writer_advance(millrace_writer* writer, uint64_t time);
/* The first time that is not complete: at first 0, or where a dead predecessor left off. */
uint64_t millrace_writer_time(const millrace_writer* writer);
/* Ends the stream, and frees the writer whatever the result. */
millrace_status millrace_writer_close(millrace_writer* writer);
/* Frees the writer, so that subscribers see a publisher that died. */
void millrace_writer_abort(millrace_writer* writer);

/* Attaches without waiting for a publisher. */
millrace_status millrace_reader_open(const char* name, const char* const* options,
                                     millrace_reader** reader);
/* Waits for a publisher, and fills `schema`, which the caller releases. */
millrace_status millrace_reader_schema(millrace_reader* reader, int64_t timeout,
                                       struct ArrowSchema* schema);
/* With MILLRACE_OK it fills `batch`, which the caller releases, and `time`. A publisher's death is
 * an error, after all that it sent. */
millrace_status millrace_reader_next(millrace_reader* reader, int64_t timeout,
                                     struct ArrowArray* batch, uint64_t* time);
/* The earliest time that may still come. */
uint64_t millrace_reader_frontier(const millrace_reader* reader);
/* The first time that it gets, and the first that it has missed before that. */
void millrace_reader_start(const millrace_reader* reader, uint64_t* time, uint64_t* missed_from);
/* With the option "acknowledges=yes": all records before `time`, which is not past the frontier,
 * are safe. A successor with the same "id" starts there. At the end, acknowledge the frontier. */
millrace_status millrace_reader_acknowledge(millrace_reader* reader, uint64_t time);
/* Turns the reader into a stream of its batches, whose release closes it. */
void millrace_reader_to_stream(millrace_reader* reader, struct ArrowArrayStream* stream);
/* Frees the reader. */
void millrace_reader_close(millrace_reader* reader);

#ifdef __cplusplus
}
#endif
