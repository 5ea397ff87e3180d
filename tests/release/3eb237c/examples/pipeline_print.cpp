// The last of three programs that pipeline.sh runs. It prints each minute once it is complete.
#include <millrace/shm/streams/reader.hpp>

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

using Lines = std::map<mr::Epoch, std::map<std::string, std::string>>;  // By time, then by sensor.

void print_before(mr::Epoch frontier, Lines& lines) {
  for (; !lines.empty() && lines.begin()->first < frontier; lines.erase(lines.begin())) {
    for (const auto& [sensor, line] : lines.begin()->second) {
      std::cout << line << '\n';
    }
    std::cout.flush();
  }
}

void print(const std::string& stream) {
  Lines lines;
  mr::Reader<Total> reader(stream);
  try {
    while (!reader.ended()) {
      reader.wait();
      if (const auto totals = reader.try_receive()) {
        for (const auto [sensor, minute, sum] : totals) {
          lines[totals.time()][std::string(sensor)] =
              std::to_string(minute.start) + ' ' + std::string(sensor) + ' ' + std::to_string(sum);
        }
      }
      print_before(reader.frontier(), lines);
    }
  } catch (const mr::Error&) {
    print_before(reader.frontier(), lines);  // What a dead publisher completed still stands.
    throw;
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    print(argc > 1 ? argv[1] : "totals");
  } catch (const mr::Error& error) {
    std::cerr << "pipeline_print: " << error.what() << '\n';
    return 1;
  }
}
