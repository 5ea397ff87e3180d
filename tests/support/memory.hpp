// What the kernel says about the calling process's memory.
#pragma once

#include <algorithm>
#include <fstream>
#include <string>

namespace support {

inline std::size_t status_bytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  std::size_t kib = 0;
  for (std::string word; status >> word && word != key;) {
  }
  status >> kib;
  return kib << 10;
}

inline std::size_t resident_bytes() { return status_bytes("VmRSS:"); }
inline std::size_t peak_resident_bytes() { return status_bytes("VmHWM:"); }

/// The kernel keeps the peak by an estimate, so it can read a little lower than it did before.
inline std::size_t peak_growth_since(std::size_t before) {
  return std::max(peak_resident_bytes(), before) - before;
}

}  // namespace support
