#include "support/catch.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <vector>

namespace manual_test {
namespace fs = std::filesystem;
using Lines = std::vector<std::string>;

Lines trimmed_lines(const fs::path& path) {
  Lines lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    lines.push_back(line.erase(0, line.find_first_not_of(' ')));
  }
  return lines;
}

std::vector<fs::path> pages() {
  std::vector<fs::path> found{fs::path(MILLRACE_SOURCE) / "README.md"};
  for (const auto& entry : fs::directory_iterator(fs::path(MILLRACE_SOURCE) / "docs")) {
    if (entry.path().extension() == ".md") {
      found.push_back(entry.path());
    }
  }
  return found;
}

TEST_CASE("all C++ in the manual is an excerpt of a file that is compiled") {
  const std::string_view opening = "<!-- from ";
  int excerpts = 0;
  for (const fs::path& page : pages()) {
    const Lines lines = trimmed_lines(page);
    for (auto at = lines.begin(); (at = std::find(at, lines.end(), "```cpp")) != lines.end();
         ++at) {
      INFO(page << " line " << at - lines.begin() + 1);
      const std::string& mark = at[-1];
      REQUIRE(mark.starts_with(opening));
      const std::string name = mark.substr(opening.size(), mark.rfind(' ') - opening.size());
      const Lines source = trimmed_lines(fs::path(MILLRACE_SOURCE) / name);
      const auto end = std::find(at, lines.end(), "```");
      CHECK((std::search(source.begin(), source.end(), at + 1, end) != source.end()));
      ++excerpts;
    }
  }
  CHECK(excerpts > 0);
}

TEST_CASE("every link in the manual leads to a file") {
  for (const fs::path& page : pages()) {
    bool in_code = false;
    for (const std::string& line : trimmed_lines(page)) {
      in_code ^= line.starts_with("```");
      for (std::size_t at = 0; !in_code && (at = line.find("](", at)) != std::string::npos;) {
        at += 2;
        const std::string target = line.substr(at, line.find_first_of(")#", at) - at);
        const bool quoted =
            std::count(line.begin(), line.begin() + std::ptrdiff_t(at), '`') % 2 != 0;
        INFO(page << " links to " << target);
        CHECK((quoted || target.starts_with("http") || fs::exists(page.parent_path() / target)));
      }
    }
  }
}

}  // namespace manual_test
