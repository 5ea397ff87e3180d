// Where streams end: in a vector, or in a file.
#pragma once

#include <millrace/operators/generic.hpp>

namespace millrace {
namespace detail {

/// A file or pipe that is written without blocking on a slow reader. It belongs to one thread.
class TextWriter {
 public:
  /// Creates or empties the file.
  explicit TextWriter(const std::string& path);
  TextWriter(const TextWriter&) = delete;
  TextWriter& operator=(const TextWriter&) = delete;
  ~TextWriter();

  void add_line(std::string_view line) {
    pending_ += line;
    pending_ += '\n';
  }
  /// Whether enough has been added to be worth a write.
  [[nodiscard]] bool full() const { return pending_.size() >= kBufferBytes; }
  /// Writes what was added. If it returns false, `own` is activated when more can be written.
  bool write(const Activator& own);
  /// Some file systems report a failed write only now.
  void close();

 private:
  struct State;
  std::unique_ptr<State> state_;
  std::string pending_;
  std::size_t written_ = 0;
};

template <class T, class Time>
class SinkOperators {
 public:
  /// Appends this worker's records to `records`, which must outlive the dataflow, and returns the
  /// stream. To get all workers' records, return each vector from `execute`, or use `collect`.
  Stream<T, Time> collect(std::vector<T>& records, Where where = Where::current()) const {
    return self(this).inspect(
        [&records](Argument<T> record) { records.push_back(copy_of(record)); }, where);
  }

  /// The same with each record's time.
  Stream<T, Time> collect(std::vector<std::pair<Time, T>>& records,
                          Where where = Where::current()) const {
    return self(this).inspect(
        [&records](const Time& time, Argument<T> record) {
          records.emplace_back(time, copy_of(record));
        },
        where);
  }

  /// Has worker 0 write each string and a line feed to `path`, in the order of arrival. A file is
  /// created or emptied; `-` is standard output, and `/dev/fd/N` that open descriptor. A slow
  /// reader holds up the stream but not the worker, and a failed write fails the dataflow.
  ///
  /// The result has no records, and is for a probe: a time passes it once its lines are written.
  Stream<T, Time> write_lines(const std::string& path, Where where = Where::current()) const {
    static_assert(std::same_as<T, std::string>, "write_lines writes strings: map to them first");
    const Scope<Time> scope = self(this).scope();
    const auto lines = self(this).gather(0, where);
    OperatorBuilder<Time> builder(scope, {"WriteLines", where});
    auto& input = builder.input(lines, Wake::never);
    const auto output = builder.template output<T>();
    static_cast<void>(builder.remote_activator());  // What it leaves unread holds up the senders.
    builder.build([&input, &port = output.port, unwritten = CapabilitySet<Time>(),
                   file = scope.index() == 0 ? std::make_unique<TextWriter>(path)
                                             : nullptr]() mutable {
      for (int turn = 0; file && file->write(input.activator()); ++turn) {
        unwritten.clear();
        if (turn == kWritesPerRun) {
          input.activator().activate();
          break;
        }
        for (auto batch = input.next(); batch; batch = file->full() ? std::nullopt : input.next()) {
          unwritten.insert(port.retain(*batch));
          for (const std::string_view line : *batch) {
            file->add_line(line);
          }
        }
        if (unwritten.empty()) {
          if (input.frontier().empty()) {
            file->close();
          }
          return false;
        }
      }
      return file != nullptr;  // There is more to write, or the file has yet to be closed.
    });
    return output.stream;
  }

 private:
  static constexpr int kWritesPerRun = 16;

  static T copy_of(Argument<T> record) {
    if constexpr (Columnar<T>) {
      T copy{};
      millrace::assign(copy, record);
      return copy;
    } else {
      return record;
    }
  }
};

}  // namespace detail
}  // namespace millrace
