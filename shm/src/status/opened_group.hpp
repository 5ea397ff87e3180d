// Another program's status segment. Its sizes are checked once, and used only from `info`.
#pragma once

#include <millrace/shm/groups.hpp>

#include "named/segment.hpp"
#include "status/layout.hpp"

namespace millrace::detail {

struct OpenedGroup {
  /// Nothing if it is gone, another user's, or being set up or removed.
  static std::optional<OpenedGroup> open(std::string_view name);

  [[nodiscard]] bool running() const {
    return segment.locked_by_other(kRunningLock) && segment.linked();
  }
  [[nodiscard]] StatusSlot& slot(std::size_t worker) const { return slots_after(header)[worker]; }

  NamedSegment segment;
  GroupInfo info;
  StatusHeader* header = nullptr;  // Null if it cannot be read.
  std::size_t report_bytes = 0;
};

}  // namespace millrace::detail
