// A capture as a whole: one part for each worker that wrote it.
#include <millrace/capture/file.hpp>
#include <millrace/support/function_ref.hpp>

#include <fmt/core.h>
#include <sys/stat.h>
#include <cerrno>

namespace millrace::detail {
namespace {

std::string part_path(const std::string& folder, std::size_t part) {
  return fmt::format("{}/part-{}.mrc", folder, part);
}

bool is_folder(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

void expect_part(const CaptureReader& reader, std::size_t part, std::size_t parts) {
  if (const CaptureHeader& header = reader.header(); header.part != part || header.parts != parts) {
    fail(fmt::format(
        "the capture {} is part {} of {}, where part {} of {} was expected; give all the parts of "
        "one capture, as their folder or in order",
        reader.name(), header.part, header.parts, part, parts));
  }
}

std::vector<CaptureReader> open_parts(std::size_t parts, std::size_t first, std::size_t step,
                                      FunctionRef<CaptureReader(std::size_t)> open) {
  std::vector<CaptureReader> readers;
  for (std::size_t part = first; part < parts; part += step) {
    expect_part(readers.emplace_back(open(part)), part, parts);
  }
  return readers;
}

}  // namespace

std::string prepare_capture_part(const std::string& path, std::size_t part) {
  if (::mkdir(path.c_str(), 0777) != 0 && (errno != EEXIST || !is_folder(path))) {
    fail_errno("cannot make a folder for the capture " + path);
  }
  return part_path(path, part);
}

std::vector<CaptureReader> open_capture(const std::string& path, std::size_t first,
                                        std::size_t step) {
  if (!is_folder(path)) {
    return open_parts(1, first, step, [&](std::size_t /*part*/) { return CaptureReader(path); });
  }
  const auto open = [&](std::size_t part) { return CaptureReader(part_path(path, part)); };
  return open_parts(open(0).header().parts, first, step, open);
}

std::vector<CaptureReader> open_capture(std::span<const Capture> parts, std::size_t first,
                                        std::size_t step) {
  if (parts.empty()) {
    fail("there is no capture to replay: give one part for each worker that captured");
  }
  return open_parts(parts.size(), first, step, [&](std::size_t part) {
    return CaptureReader(parts[part], fmt::format("in memory (index {})", part));
  });
}

}  // namespace millrace::detail
