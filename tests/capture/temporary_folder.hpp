#pragma once

#include <millrace/error.hpp>

#include <cstdlib>
#include <filesystem>

namespace samples {

struct TemporaryFolder {
  TemporaryFolder() {
    if (::mkdtemp(path.data()) == nullptr) {
      millrace::detail::fail_errno(path);
    }
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path); }

  std::string path = std::filesystem::temp_directory_path() / "millrace-capture-XXXXXX";
};

}  // namespace samples
