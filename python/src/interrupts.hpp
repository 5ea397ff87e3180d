// Ctrl-C for a wait that another library runs on a thread of its own, where Python never looks.
#pragma once

namespace millrace::python {

/// While one exists, SIGINT is counted on its way to whichever function handles it.
class InterruptWatch {
 public:
  InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;
  ~InterruptWatch();

  [[nodiscard]] bool interrupted() const;

 private:
  unsigned before_;
};

}  // namespace millrace::python
