// The first of three programs that pipeline.sh runs. It publishes lines of "SECOND SENSOR VALUE",
// which come in order of time, and needs no dataflow for that.
#include <millrace/shm/streams/writer.hpp>

#include <iostream>
#include <sstream>

namespace mr = millrace;

namespace {

struct Reading {
  std::string sensor;
  std::int64_t value;
};

void parse(const std::string& stream) {
  mr::Writer<Reading> writer(stream);
  const mr::Epoch start = writer.time();  // After a crash, the earlier seconds have been sent.
  std::string line;
  for (std::size_t number = 1; std::getline(std::cin, line); ++number) {
    std::istringstream fields(line);
    std::int64_t second = 0;
    Reading reading{};
    if (!(fields >> second >> reading.sensor >> reading.value) || second < 0) {
      throw mr::Error("line " + std::to_string(number) + " is not SECOND SENSOR VALUE");
    }
    if (static_cast<mr::Epoch>(second) < start) {
      continue;
    }
    if (static_cast<mr::Epoch>(second) != writer.time()) {
      writer.advance_to(second);
    }
    writer.give(reading);
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    parse(argc > 1 ? argv[1] : "readings");
  } catch (const mr::Error& error) {
    std::cerr << "pipeline_parse: " << error.what() << '\n';
    return 1;
  }
}
