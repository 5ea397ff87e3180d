// Orders of events that are too rare to leave to chance.
#include <millrace/core.hpp>

#include "support/catch.hpp"

namespace wakeups_test {
namespace mr = millrace;

/// Its readers have made room since the last flush.
class ClearingFabric final : public mr::Fabric {
 public:
  ClearingFabric() : Fabric(0, 1, {}) {}
  void flush() override { congested_ = false; }
  void wake() override {}
  [[nodiscard]] bool congested() const override { return congested_; }
  [[nodiscard]] bool one_process() const override { return true; }

 private:
  void transmit(std::size_t, const mr::Header&, std::span<const std::byte>, mr::Buffer) override {}
  std::size_t poll(mr::ReceiveAction) override { return 0; }
  Wakeup sleep(const Wait&) override { return Wakeup::stalled; }

  bool congested_ = true;
};

TEST_CASE("a wait does not sleep when its own flush ends the congestion") {
  ClearingFabric fabric;
  CHECK(fabric.wait() == mr::Fabric::Wakeup::look_again);
  CHECK(fabric.wait() == mr::Fabric::Wakeup::stalled);
}

TEST_CASE("a listener that another listener adds gets the earlier messages first") {
  mr::LocalFabric fabric;
  mr::Scheduler scheduler(fabric);
  const std::uint32_t late = fabric.open_channel();
  const std::uint32_t trigger = fabric.open_channel();
  std::vector<std::uint32_t> tags;
  scheduler.listen(trigger, [&](const mr::Header&, mr::Message&) {
    scheduler.listen(late,
                     [&](const mr::Header& header, mr::Message&) { tags.push_back(header.tag); });
  });
  fabric.send(0, {late, 1}, {}, {});
  fabric.send(0, {fabric.open_channel()}, {}, {});
  scheduler.step();
  fabric.send(0, {trigger}, {}, {});
  fabric.send(0, {late, 2}, {}, {});
  scheduler.run_until([&] { return tags.size() == 2; });
  CHECK(tags == std::vector<std::uint32_t>{1, 2});
}

}  // namespace wakeups_test
