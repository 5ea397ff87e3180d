#include "manual.hpp"

namespace {

auto& programs() {
  static std::map<std::string, void (*)(const mr::Config&)> by_name;
  return by_name;
}

}  // namespace

Program::Program(const char* name, void (*run)(const mr::Config&)) { programs()[name] = run; }

void print_sorted(const std::vector<Lines>& by_worker) {
  Lines all;
  for (const Lines& lines : by_worker) {
    all.insert(all.end(), lines.begin(), lines.end());
  }
  std::sort(all.begin(), all.end());
  for (const std::string& line : all) {
    std::cout << line << '\n';
  }
}

int main(int argc, char** argv) try {
  auto config = mr::Config::from_args(argc, argv);
  const auto run = programs().at(config.arguments.at(0));
  config.arguments.erase(config.arguments.begin());
  run(config);
} catch (const std::exception& error) {
  std::cerr << "manual: " << error.what() << '\n';
  return 1;
}
