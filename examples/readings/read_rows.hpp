// A file source of the program's own: an array of fixed-size records, from a file or a pipe.
#pragma once

#include <millrace/millrace.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <cstdio>
#include <cstring>

namespace readings {

namespace mr = millrace;

/// One worker's part: an equal run of a regular file's rows, or for worker 0 all of a pipe.
template <mr::PortableRecord Row>
  requires std::is_trivially_copyable_v<Row>
class RowReader {
 public:
  RowReader(std::string path, std::size_t index, std::size_t peers) : path_(std::move(path)) {
    struct stat status{};
    check(::stat(path_.c_str(), &status) == 0);
    seeks_ = S_ISREG(status.st_mode);
    if (seeks_) {
      const auto bytes = static_cast<std::size_t>(status.st_size);
      check_whole(bytes);
      at_ = bytes / sizeof(Row) * index / peers * sizeof(Row);
      end_ = bytes / sizeof(Row) * (index + 1) / peers * sizeof(Row);
    } else if (index == 0) {
      end_ = SIZE_MAX;
    }
    if (at_ != end_) {
      // Without O_NONBLOCK, opening a named pipe would wait for its writer.
      file_.reset(::fdopen(::open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC), "r"));
      check(file_ != nullptr);
      watch_.emplace(::fileno(file_.get()), mr::kit::Ready::to_read);
    }
  }

  template <class Time>
  void operator()(mr::Capability<Time>& capability, mr::OutputPort<Row, Time>& output) {
    for (int reads = 0; reads < kReadsPerRun && !output.throttled(); ++reads) {
      if (at_ == end_) {
        return capability.drop();
      }
      if (!seeks_ && !watch_->ready()) {
        return watch_->wait(output.activator());
      }
      const std::size_t rows = read() / sizeof(Row);
      output.at(capability).give_all(std::span(rows_).first(rows));
      std::memmove(bytes(), bytes() + rows * sizeof(Row), at_ % sizeof(Row));
    }
    output.activator().activate();
  }

 private:
  static constexpr int kReadsPerRun = 8;

  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  char* bytes() { return reinterpret_cast<char*>(rows_.data()); }

  /// Reads on after the part of a row that is left over. Returns how many bytes it then has.
  std::size_t read() {
    const std::size_t held = at_ % sizeof(Row);
    const std::size_t wanted = std::min(rows_.size() * sizeof(Row) - held, end_ - at_);
    const int file = ::fileno(file_.get());
    const ssize_t got = seeks_ ? ::pread(file, bytes() + held, wanted, static_cast<off_t>(at_))
                               : ::read(file, bytes() + held, wanted);
    if (got < 0) {
      check(errno == EINTR || errno == EAGAIN);
      return held;
    }
    if (got == 0 && seeks_) {
      throw mr::Error(path_ + " became shorter while it was being read");
    }
    if (got == 0) {
      check_whole(end_ = at_);
    }
    at_ += static_cast<std::size_t>(got);
    return held + static_cast<std::size_t>(got);
  }

  void check(bool succeeded) const {
    if (!succeeded) {
      throw mr::Error("cannot read " + path_ + ": " + std::strerror(errno));
    }
  }
  void check_whole(std::size_t bytes) const {
    if (bytes % sizeof(Row) != 0) {
      throw mr::Error(path_ + " ends in the middle of a row of " + std::to_string(sizeof(Row)) +
                      " bytes");
    }
  }

  std::string path_;
  bool seeks_ = false;
  std::size_t at_ = 0;
  std::size_t end_ = 0;
  std::vector<Row> rows_ =
      std::vector<Row>(std::max<std::size_t>(mr::kBufferBytes / sizeof(Row), 1));
  std::unique_ptr<std::FILE, Closer> file_;
  std::optional<mr::kit::DescriptorWatch> watch_;
};

/// The rows at `path`, at the minimum time.
template <mr::PortableRecord Row, mr::Timestamp Time>
mr::Stream<Row, Time> read_rows(const mr::Scope<Time>& scope, const std::string& path) {
  return scope.template source<Row>("Rows", RowReader<Row>(path, scope.index(), scope.peers()));
}

}  // namespace readings
