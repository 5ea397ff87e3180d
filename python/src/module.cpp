// The C API for Python. Each call lets go of the GIL, and any thread may make it. None waits for
// longer than it is told, so the package's loops see signals and other threads get their turns.
#include <millrace/streams.h>
#include <millrace/arrow/types.hpp>

#include "interrupts.hpp"

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>
#include <atomic>
#include <mutex>
#include <optional>

namespace millrace::python {
namespace {

namespace nb = nanobind;
using detail::ArrowOwner;

constexpr std::int64_t kSliceNanoseconds = 50'000'000;

/// Lets go of the GIL, if this thread has it.
class WithoutGil {
 public:
  WithoutGil()
      : state_(Py_IsInitialized() != 0 && PyGILState_Check() != 0 ? PyEval_SaveThread() : nullptr) {
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      if (state_ != nullptr) {
        PyEval_RestoreThread(state_);
      }
    } catch (...) {
      // Python is exiting, and ends a daemon thread by unwinding it, which would abort here.
      for (;;) {
        ::pause();
      }
    }
  }

 private:
  PyThreadState* state_;
};

struct StreamError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

millrace_status checked(millrace_status status) {
  if (status == MILLRACE_ERROR) {
    throw StreamError(millrace_error());
  }
  return status;
}

template <class Struct>
constexpr const char* kCapsuleName = std::same_as<Struct, ArrowSchema>  ? "arrow_schema"
                                     : std::same_as<Struct, ArrowArray> ? "arrow_array"
                                                                        : "arrow_array_stream";

template <class Struct>
Struct* inside(nb::handle capsule) {
  void* const pointer = PyCapsule_GetPointer(capsule.ptr(), kCapsuleName<Struct>);
  if (pointer == nullptr) {
    throw nb::python_error();
  }
  return static_cast<Struct*>(pointer);
}

template <class Struct>
nb::capsule empty_capsule() {
  return nb::capsule(static_cast<Struct*>(new ArrowOwner<Struct>), kCapsuleName<Struct>,
                     [](void* own) noexcept {
                       delete static_cast<ArrowOwner<Struct>*>(static_cast<Struct*>(own));
                     });
}

/// A writer or a reader, which may have been closed.
template <class Raw, void (*Free)(Raw*)>
class End {
 public:
  End(const std::vector<std::string>& options, auto open) {
    std::vector<const char*> list(options.size() + 1);
    std::ranges::transform(options, list.begin(), &std::string::c_str);
    const WithoutGil released;
    checked(open(list.data(), &raw_));
  }
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  ~End() { Free(raw_); }

  /// `use` gets a reference to the pointer.
  auto locked(auto use) {
    // A thread that waits in slices would otherwise take the lock again before any other could.
    std::unique_lock turn(turnstile_);
    const std::lock_guard lock(mutex_);
    turn.unlock();
    return use(raw_);
  }
  auto call(auto use) {
    const WithoutGil released;
    return locked([&](Raw* raw) {
      if (raw == nullptr) {
        throw StreamError("this end of the stream is closed");
      }
      return use(raw);
    });
  }
  void free() {
    const WithoutGil released;
    locked([](Raw*& raw) { Free(std::exchange(raw, nullptr)); });
  }

 private:
  std::mutex turnstile_;
  std::mutex mutex_;
  Raw* raw_ = nullptr;
};

using WriterEnd = End<millrace_writer, millrace_writer_abort>;
using ReaderEnd = End<millrace_reader, millrace_reader_close>;

/// Shares the reader: DuckDB asks for one stream to see the schema, and for another to read.
struct SharedStream {
  static SharedStream& of(ArrowArrayStream* stream) {
    return *static_cast<SharedStream*>(stream->private_data);
  }

  int wait(auto attempt) noexcept {
    try {
      const InterruptWatch& own = watch ? *watch : watch.emplace();
      for (auto status = MILLRACE_TIMEOUT;
           status == MILLRACE_TIMEOUT || status == MILLRACE_PROGRESS;) {
        if (own.interrupted()) {
          throw StreamError("the wait for the stream was interrupted");
        }
        status = checked(reader->call(attempt));
      }
      return 0;
    } catch (const std::exception& failure) {
      error = failure.what();
      return EIO;
    }
  }

  std::shared_ptr<ReaderEnd> reader;
  std::shared_ptr<std::atomic<bool>> read_out;
  std::string error;
  std::optional<InterruptWatch>
      watch;  // From the first wait on, so that none is missed between two.
};

struct Reader {
  std::shared_ptr<ReaderEnd> end;
  std::shared_ptr<std::atomic<bool>> ended = std::make_shared<std::atomic<bool>>();
};

nb::capsule stream_of(const Reader& reader) {
  const nb::capsule capsule = empty_capsule<ArrowArrayStream>();
  *inside<ArrowArrayStream>(capsule) = {
      [](ArrowArrayStream* self, ArrowSchema* out) {
        return SharedStream::of(self).wait([out](millrace_reader* raw) {
          return millrace_reader_schema(raw, kSliceNanoseconds, out);
        });
      },
      [](ArrowArrayStream* self, ArrowArray* out) {
        out->release = nullptr;
        return SharedStream::of(self).wait([self, out](millrace_reader* raw) {
          std::uint64_t time = 0;
          const millrace_status status = millrace_reader_next(raw, kSliceNanoseconds, out, &time);
          SharedStream::of(self).read_out->store(status == MILLRACE_END, std::memory_order_relaxed);
          return status;
        });
      },
      [](ArrowArrayStream* self) { return SharedStream::of(self).error.c_str(); },
      [](ArrowArrayStream* self) {
        delete &SharedStream::of(self);
        self->release = nullptr;
      },
      new SharedStream{reader.end, reader.ended}};
  return capsule;
}

void bind_writer(nb::module_& module) {
  nb::class_<WriterEnd>(module, "Writer")
      .def("__init__",
           [](WriterEnd* self, const std::string& name, nb::handle schema,
              const std::vector<std::string>& options) {
             new (self) WriterEnd(options,
                                  [&name, type = inside<ArrowSchema>(schema)](auto list, auto out) {
                                    return millrace_writer_open(name.c_str(), type, list, out);
                                  });
           })
      .def("send",
           [](WriterEnd& self, nb::handle schema, nb::handle batch, std::uint64_t time,
              std::int64_t timeout, std::int64_t sent) {
             return self.call([&, type = inside<ArrowSchema>(schema),
                               rows = inside<ArrowArray>(batch)](millrace_writer* raw) {
               const bool all = checked(millrace_writer_send(raw, type, rows, time, timeout,
                                                             &sent)) == MILLRACE_OK;
               return std::pair(all, sent);
             });
           })
      .def("advance_to",
           [](WriterEnd& self, std::uint64_t time) {
             self.call(
                 [time](millrace_writer* raw) { checked(millrace_writer_advance(raw, time)); });
           })
      .def("time", [](WriterEnd& self) { return self.call(millrace_writer_time); })
      .def("close",
           [](WriterEnd& self) {
             const WithoutGil released;
             self.locked([](millrace_writer*& raw) {
               checked(raw != nullptr ? millrace_writer_close(std::exchange(raw, nullptr))
                                      : MILLRACE_OK);
             });
           })
      .def("abort", &WriterEnd::free);
}

void bind_reader(nb::module_& module) {
  nb::class_<Reader>(module, "Reader")
      .def("__init__",
           [](Reader* self, const std::string& name, const std::vector<std::string>& options) {
             new (self) Reader{std::make_shared<ReaderEnd>(options, [&name](auto list, auto out) {
               return millrace_reader_open(name.c_str(), list, out);
             })};
           })
      .def("schema",
           [](Reader& self, std::int64_t timeout) {
             const nb::capsule schema = empty_capsule<ArrowSchema>();
             const auto status =
                 self.end->call([timeout, out = inside<ArrowSchema>(schema)](millrace_reader* raw) {
                   return checked(millrace_reader_schema(raw, timeout, out));
                 });
             return status == MILLRACE_OK ? nb::object(schema) : nb::none();
           })
      .def("next",
           [](Reader& self, std::int64_t timeout) {
             const nb::capsule schema = empty_capsule<ArrowSchema>();
             const nb::capsule batch = empty_capsule<ArrowArray>();
             std::uint64_t time = 0;
             const auto status =
                 self.end->call([&, type = inside<ArrowSchema>(schema),
                                 rows = inside<ArrowArray>(batch)](millrace_reader* raw) {
                   const auto found = checked(millrace_reader_next(raw, timeout, rows, &time));
                   return found == MILLRACE_OK ? checked(millrace_reader_schema(raw, 0, type))
                                               : found;
                 });
             self.ended->store(status == MILLRACE_END, std::memory_order_relaxed);
             return std::tuple(static_cast<int>(status), time, schema, batch);
           })
      .def("ended", [](Reader& self) { return self.ended->load(std::memory_order_relaxed); })
      .def("frontier", [](Reader& self) { return self.end->call(millrace_reader_frontier); })
      .def("start",
           [](Reader& self) {
             std::pair<std::uint64_t, std::uint64_t> times;
             self.end->call([&](millrace_reader* raw) {
               millrace_reader_start(raw, &times.first, &times.second);
             });
             return times;
           })
      .def("acknowledge",
           [](Reader& self, std::uint64_t time) {
             self.end->call(
                 [time](millrace_reader* raw) { checked(millrace_reader_acknowledge(raw, time)); });
           })
      .def("stream", stream_of)
      .def("close", [](Reader& self) { self.end->free(); });
}

}  // namespace
}  // namespace millrace::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  namespace python = millrace::python;
  nanobind::set_leak_warnings(false);  // A daemon thread may hold a reader to the end.
  const nanobind::exception<python::StreamError> error(module, "Error", PyExc_RuntimeError);
  module.attr("OK") = static_cast<int>(MILLRACE_OK);
  module.attr("TIMEOUT") = static_cast<int>(MILLRACE_TIMEOUT);
  python::bind_writer(module);
  python::bind_reader(module);
}
