// The last of three programs that pipeline.sh runs. It prints each minute once it is complete.
// With `pipeline_print STREAM FILE` it writes them to FILE, exactly once however often it is
// killed.
#include <millrace/shm/streams/reader.hpp>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>

namespace mr = millrace;

namespace {

struct Minute {
  mr::Epoch start;
  mr::Epoch end;
};

struct Total {
  std::string sensor;
  Minute minute;
  std::int64_t sum;
};

constexpr mr::Epoch kEnd = ~mr::Epoch{0};

using Lines = std::map<mr::Epoch, std::map<std::string, std::string>>;  // By time, then by sensor.

/// Standard output, or a file. FILE.done then has the time that it is complete before, and its
/// length.
class Output {
 public:
  explicit Output(const std::string& path) : path_(path) {
    if (!path.empty()) {
      std::ifstream(path + ".done") >> done_ >> bytes_;
      file_.open(path, std::ios::app);
      std::filesystem::resize_file(path, bytes_);
    }
  }

  [[nodiscard]] mr::Epoch done() const { return done_; }

  void print_before(mr::Epoch frontier, Lines& lines) {
    std::ostream& out = path_.empty() ? std::cout : file_;
    const std::uint64_t before = bytes_;
    for (; !lines.empty() && lines.begin()->first < frontier; lines.erase(lines.begin())) {
      for (const auto& [sensor, line] : lines.begin()->second) {
        out << line << '\n';
        bytes_ += line.size() + 1;
      }
    }
    if (!out.flush()) {
      throw mr::Error("cannot write the totals");
    }
    if (!path_.empty() && frontier > done_ && (bytes_ != before || frontier == kEnd)) {
      if (!(std::ofstream(path_ + ".next") << frontier << ' ' << bytes_ << std::flush)) {
        throw mr::Error("cannot write " + path_ + ".next");
      }
      std::filesystem::rename(path_ + ".next", path_ + ".done");
      done_ = frontier;
    }
  }

 private:
  std::string path_;
  std::ofstream file_;
  mr::Epoch done_ = 0;
  std::uint64_t bytes_ = 0;
};

void print(const std::string& stream, const std::string& path) {
  Lines lines;
  Output output(path);
  if (output.done() == kEnd) {
    return;
  }
  mr::Reader<Total> reader(stream, {.acknowledges = !path.empty()});
  try {
    while (!reader.ended()) {
      reader.wait();
      if (const auto totals = reader.try_receive(); totals && totals.time() >= output.done()) {
        for (const auto [sensor, minute, sum] : totals) {
          lines[totals.time()][std::string(sensor)] =
              std::to_string(minute.start) + ' ' + std::string(sensor) + ' ' + std::to_string(sum);
        }
      }
      output.print_before(reader.frontier(), lines);
      if (!path.empty()) {
        reader.acknowledge(reader.frontier());
      }
    }
  } catch (const mr::Error&) {
    output.print_before(reader.frontier(), lines);  // What a dead publisher completed still stands.
    throw;
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    print(argc > 1 ? argv[1] : "totals", argc > 2 ? argv[2] : "");
  } catch (const std::exception& error) {
    std::cerr << "pipeline_print: " << error.what() << '\n';
    return 1;
  }
}
