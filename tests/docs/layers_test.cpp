// The rules of docs/contributing.md for what core's folders may know of each other.
#include "support/catch.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

namespace layers_test {
namespace fs = std::filesystem;

struct Layer {
  std::string folder;
  std::vector<std::string> classes;  // That those below it might be tempted to declare.
};

const std::vector<Layer> kLayers{
    {"support"},
    {"simd"},
    {"containers"},
    {"json"},
    {"arrow"},
    {"fabric", {"Fabric"}},
    {"scheduling", {"Scheduler", "Activator"}},
    {"progress", {"Tracker"}},
    {"dataflow", {"Dataflow", "Flow", "Edge", "Operator", "WorkerCore"}},
    {"state"},
    {"io"},
    {"capture"},
    {"checkpoint"},
    {"operators", {"Worker", "Scope", "Stream", "OperatorBuilder"}}};

std::string text_of(const fs::path& path) {
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

TEST_CASE("no folder of core includes or declares what is in one above it") {
  int files = 0;
  for (auto layer = kLayers.begin(); layer != kLayers.end(); ++layer) {
    for (const char* root :
         {MILLRACE_SOURCE "/core/include/millrace/", MILLRACE_SOURCE "/core/src/"}) {
      for (const auto& file : fs::recursive_directory_iterator(root + layer->folder)) {
        const std::string text = file.is_regular_file() ? text_of(file) : "";
        ++files;
        for (auto above = layer + 1; above != kLayers.end() && !text.starts_with("// Moved.");
             ++above) {
          std::vector<std::string> banned{"<millrace/" + above->folder + '/',
                                          "include \"" + above->folder + '/'};
          for (const std::string& name : above->classes) {
            banned.insert(banned.end(),
                          {"class " + name + ';', "class " + name + '<', "::" + name + ';'});
          }
          for (const std::string& word : banned) {
            INFO(file << " has " << word);
            CHECK(text.find(word) == std::string::npos);
          }
        }
      }
    }
  }
  CHECK(files > 100);
}

TEST_CASE("keyed and text and capture operators and the kit's example have no private access") {
  const fs::path operators = MILLRACE_SOURCE "/core/include/millrace/operators";
  std::vector<fs::path> files(fs::directory_iterator(operators / "keyed"), {});
  for (const char* name : {"keyed.hpp", "sources.hpp", "sinks.hpp", "capture.hpp", "replay.hpp"}) {
    files.push_back(operators / name);
  }
  for (const fs::path& file : files) {
    INFO(file);
    const std::string text = text_of(file);
    CHECK(!text.empty());
    CHECK(text.find("Access::") == std::string::npos);
    CHECK(text.find("core()") == std::string::npos);
  }
  for (const auto& file : fs::directory_iterator(MILLRACE_SOURCE "/examples/readings")) {
    CHECK(text_of(file).find("detail") == std::string::npos);
  }
}

}  // namespace layers_test
