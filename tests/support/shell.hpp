// Runs the built programs as a user would.
#pragma once

#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>

namespace support {

struct Outcome {
  int status = -1;
  std::string out;
  std::string err;
};

/// A shell in an empty folder of its own, with the built programs first on its path.
class Shell {
 public:
  Shell() {
    std::string name = std::filesystem::temp_directory_path() / "millrace-cli-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
    folder_ = name;
  }
  Shell(const Shell&) = delete;
  ~Shell() { std::filesystem::remove_all(folder_); }

  /// A command for `sh` that runs `script` here.
  std::string within(const std::string& script) const {
    const std::string programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    return "cd '" + folder_.string() + "' && PATH='" + programs + "':$PATH && " + script;
  }
  const std::filesystem::path& folder() const { return folder_; }

  Outcome run(const std::string& script) const {
    const std::string command = within("{\n" + script + "\n} </dev/null >.out 2>.err");
    const int status = std::system(command.c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read(".out"), read(".err")};
  }

  std::string read(const std::string& name) const {
    std::ostringstream text;
    text << std::ifstream(folder_ / name).rdbuf();
    return text.str();
  }

  void write(const std::string& name, const std::string& text) const {
    std::ofstream(folder_ / name) << text;
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace support
