// A file that one worker reads in order, unpacked if it is compressed.
#pragma once

#include "text/compression.hpp"

#include <millrace/io/file_in_order.hpp>
#include <millrace/io/text_window.hpp>

namespace millrace::detail {

class UnpackedFile {
 public:
  using Status = FileInOrder::Status;
  static constexpr std::size_t kReadBytes = std::size_t{64} << 10;

  UnpackedFile(const TextPlan& plan, const TextFile& file, const std::optional<LiveOptions>& live)
      : plan_(plan),
        name_(file.name),
        file_(file, live && live->follow, live ? live->stop : std::nullopt) {}

  /// Adds to `window`, perhaps nothing.
  Status read(TextWindow& window, const Activator& own) {
    if (known_ && !inflater_) {
      return settle(read_raw(window, own));
    }
    if (inflater_) {
      std::string_view rest = packed_.text();
      const std::size_t filled = inflater_->inflate(rest, window.room(kReadBytes));
      window.filled(filled);
      packed_.drop(packed_.text().size() - rest.size());
      if (filled != 0 || !rest.empty()) {
        return Status::more;
      }
    }
    const Status status = read_raw(packed_, own);
    const std::string_view head = packed_.text();
    if (!known_ && (head.size() >= 4 || head.find('\n') != head.npos || status == Status::ended ||
                    status == Status::restarted)) {
      known_ = true;
      if (inflater_ = Inflater::make(compression_of(head), name_); !inflater_) {
        window.filled(head.copy(window.room(head.size()).data(), head.size()));
        packed_.clear();
      }
    }
    return settle(status);
  }

  [[nodiscard]] FileInOrder& file() { return file_; }
  [[nodiscard]] bool packed() const { return inflater_ != nullptr; }

 private:
  Status read_raw(TextWindow& window, const Activator& own) {
    std::size_t filled = 0;
    const Status status = file_.read(window.room(kReadBytes), filled, own);
    window.filled(filled);
    plan_.bytes_read->fetch_add(filled, std::memory_order_relaxed);
    return status;
  }

  Status settle(Status status) {
    if (status == Status::ended || status == Status::restarted || status == Status::cut) {
      packed_.clear();
      if (inflater_ && !inflater_->whole && status != Status::cut) {
        fail(name_ + " is a compressed file that was cut short");
      }
      inflater_.reset();
      known_ = false;
    }
    return status;
  }

  const TextPlan& plan_;
  const std::string& name_;
  FileInOrder file_;
  TextWindow packed_{2 * kReadBytes};
  bool known_ = false;  // Whether it is compressed.
  std::unique_ptr<Inflater> inflater_;
};

}  // namespace millrace::detail
