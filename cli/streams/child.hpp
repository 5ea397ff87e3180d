// A command that is run for its output.
#pragma once

#include <millrace/io/kernel_handles.hpp>
#include <string>
#include <vector>

namespace millrace::cli {

class Child {
 public:
  /// Throws `Error` if it cannot be started.
  explicit Child(std::vector<std::string> words);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  /// Asks one that still runs to end.
  ~Child();

  int output() const { return output_.get(); }
  /// Waits for its end, and throws `Error` unless its status is 0.
  void expect_success();

 private:
  std::string name_;
  detail::OpenFile output_;
  pid_t id_ = 0;
};

}  // namespace millrace::cli
