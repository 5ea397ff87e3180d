// The fabric of a worker that is alone: every channel is an in-thread channel.
#pragma once

#include <millrace/fabric/channel.hpp>
#include <millrace/support/hidden.hpp>

#include <memory>

namespace millrace {

/// One worker on the calling thread, with no shared memory and no pinning.
class LocalFabric final : public Fabric {
 public:
  /// `pool` says how its worker's pool is made.
  explicit LocalFabric(const Pool::Options& pool = {});
  ~LocalFabric() override;

  void flush() override {}
  void wake() override;
  [[nodiscard]] bool one_process() const override { return true; }

 private:
  struct Bell;

  void transmit(std::size_t to, const Header& header, std::span<const std::byte> note,
                Buffer body) override;
  std::size_t poll(ReceiveAction /*action*/) override { return 0; }
  Wakeup sleep(const Wait& terms) override;

  detail::Hidden<Bell> bell_;
};

}  // namespace millrace
