#pragma once

namespace millrace::detail {

/// Holds a flag up for a scope, however the scope ends.
class FlagGuard {
 public:
  explicit FlagGuard(bool& flag) : flag_(flag), before_(flag) { flag = true; }
  FlagGuard(const FlagGuard&) = delete;
  FlagGuard& operator=(const FlagGuard&) = delete;
  ~FlagGuard() { flag_ = before_; }

 private:
  bool& flag_;
  bool before_;
};

}  // namespace millrace::detail
