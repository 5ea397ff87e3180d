#include <millrace/fabric/local_fabric.hpp>

#include <condition_variable>
#include <mutex>

namespace millrace {

struct LocalFabric::Bell {
  std::mutex mutex;
  std::condition_variable changed;
  bool rung = false;
};

LocalFabric::LocalFabric(const Pool::Options& pool) : Fabric(0, 1, pool), bell_(new Bell()) {}

LocalFabric::~LocalFabric() = default;

void LocalFabric::wake() {
  const std::lock_guard lock(bell_->mutex);
  bell_->rung = true;
  bell_->changed.notify_one();
}

void LocalFabric::transmit(std::size_t /*to*/, const Header& /*header*/,
                           std::span<const std::byte> /*note*/, Buffer /*body*/) {
  detail::ensure(false, "a lone worker has no one to transmit to");
}

Fabric::Wakeup LocalFabric::sleep(const Wait& terms) {
  std::unique_lock lock(bell_->mutex);
  const auto rung = [this] { return bell_->rung; };
  if (terms.deadline != Clock::time_point::max()) {
    bell_->changed.wait_until(lock, terms.deadline, rung);
  } else if (terms.only_peers_can_wake && !rung()) {
    return Wakeup::stalled;
  } else {
    bell_->changed.wait(lock, rung);
  }
  bell_->rung = false;
  return Wakeup::look_again;
}

}  // namespace millrace
