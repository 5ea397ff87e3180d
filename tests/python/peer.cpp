// python_peer FROM TO: passes flat records on, and says on standard output when it has attached.
#include <millrace/shm/streams/reader.hpp>
#include <millrace/shm/streams/writer.hpp>

#include <iostream>

namespace python_peer {

struct Tick {
  std::int32_t id;
  double price;
  std::chrono::sys_seconds at;
  std::optional<bool> sold;
};

}  // namespace python_peer

int main(int /*argc*/, char** argv) try {
  millrace::Writer<python_peer::Tick> out(argv[2]);
  millrace::Reader<python_peer::Tick> in(argv[1]);
  std::cout << "attached\n" << std::flush;
  while (const auto ticks = in.receive()) {
    out.advance_to(ticks.time());
    std::ranges::for_each(ticks, [&](const auto& tick) { out.give(tick); });
  }
} catch (const millrace::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
