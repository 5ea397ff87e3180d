// The named streams' own bell, run on the model of the C++ memory order.
//
// A long nap lasts for ever here. A short one stands for the time in which every store leaves its
// processor: it orders the sleeper with each ringer at that ringer's compiler fence, as
// `membarrier` would, and does nothing else.
#include "needs.hpp"
#include "streams/bell.hpp"

namespace stream_bell_test {
using namespace millrace::detail::streams;
using model::Fault;
using enum std::memory_order;

std::uint32_t bell;
std::uint32_t futex;
std::array<std::uint32_t, 2> sent;
std::array<std::uint32_t, 2> stores_landed;

/// `Side` is the ringer's number.
template <std::size_t Side = 0>
struct Timed : model::Model {
  static constexpr std::uint32_t kFencedRings = 1;

  static void compiler_fence() { fetch_or(stores_landed[Side], 0, acq_rel); }
  static void wake_all(std::uint32_t& word, std::uint32_t /*bits*/) { wake(word); }
  static bool nap(std::uint32_t& word, std::uint32_t ticket, std::uint32_t /*bits*/, bool briefly,
                  std::chrono::steady_clock::time_point deadline) {
    if (!briefly) {
      sleep(word, ticket, deadline);
      return false;
    }
    if (newest(&word) != ticket) {
      return false;
    }
    for (std::uint32_t& landed : stores_landed) {
      fetch_or(landed, 0, acq_rel);
    }
    return newest(&word) == ticket;
  }
};

template <std::size_t Side>
void ring_times(std::uint32_t count) {
  BasicRinger<Timed<Side>> ringer(bell, futex, 0);
  for (std::uint32_t number = 1; number <= count; ++number) {
    model::Model::store(sent[Side], number, relaxed);
    ringer.ring();
  }
}

/// Like a watcher, it remembers its last nap while its owner takes news without it.
void await_news(std::size_t side, std::uint32_t count, Ringers ringers,
                bool trusts_any_nap = false) {
  Unanswered last;
  for (int naps = 0;; ++naps) {
    model::Model::give_up_unless(naps < 4);
    BasicNap<Timed<>> nap(futex);
    nap.ask(bell, 0, ringers);
    if (model::Model::load(sent[side], relaxed) == count) {
      return;
    }
    if (trusts_any_nap && last) {
      last = static_cast<std::uint32_t>(model::Model::newest(&futex));
    }
    nap.sleep(std::chrono::steady_clock::time_point::max(), last);
  }
}

TEST_CASE("a stream's reader is woken for every batch while its bell starts and stops fencing") {
  const model::Needs needs =
      model::needs_of({[] { ring_times<0>(3); }, [] { await_news(0, 3, Ringers::one); }});
  CHECK(needs.contains("fence in ask"));
  CHECK(needs.contains("fence in ring_with_fence"));
}

TEST_CASE("a stream's reader must not trust a nap that was answered since") {
  CHECK(model::check({[] { ring_times<0>(3); }, [] { await_news(0, 3, Ringers::one, true); }})
            .fault == Fault::sleeps_for_ever);
}

TEST_CASE("a stream's writer is woken by each of two readers and must not trust a fenced bell") {
  const auto fault_with = [](Ringers ringers) {
    return model::check({[] { ring_times<0>(1); }, [] { ring_times<1>(1); },
                         [=] { await_news(1, 1, ringers); }})
        .fault;
  };
  CHECK(fault_with(Ringers::several) == Fault::none);
  CHECK(fault_with(Ringers::one) == Fault::sleeps_for_ever);
}

}  // namespace stream_bell_test
