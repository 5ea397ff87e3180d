// The checker itself, on litmus tests whose outcomes the standard settles.
#include "checker.hpp"

#include "support/catch.hpp"

namespace checker_test {
using model::Fault;
using M = model::Model;
using enum std::memory_order;

int x;
int y;
int outcome;

TEST_CASE("a message needs both release and acquire") {
  const auto pass = [](std::memory_order store, std::memory_order load) {
    return model::check({[=] { M::write(&x, 1), M::store(y, 1, store); },
                         [=] { M::require(M::load(y, load) == 0 || M::read(&x) == 1); }})
        .fault;
  };
  CHECK(pass(release, acquire) == Fault::none);
  CHECK(pass(relaxed, acquire) == Fault::data_race);
  CHECK(pass(release, relaxed) == Fault::data_race);
}

TEST_CASE("two threads can miss each other's stores unless both have a seq_cst fence") {
  const auto miss = [](std::memory_order first, std::memory_order second) {
    const auto side = [](int& own, int& other, std::memory_order order) {
      return [&own, &other, order] {
        M::store(own, 1, release);
        M::fence(order);
        M::require(M::load(other, acquire) == 1 || M::fetch_add(outcome, 1, relaxed) == 0);
      };
    };
    return model::check({side(x, y, first), side(y, x, second)}).fault;
  };
  CHECK(miss(seq_cst, seq_cst) == Fault::none);
  CHECK(miss(seq_cst, acq_rel) == Fault::wrong_result);
}

TEST_CASE("reads of one word never go back") {
  const auto reads = [] {
    const int first = M::load(x, relaxed);
    M::require(M::load(x, relaxed) >= first);
  };
  CHECK(model::check({[] { M::store(x, 1, relaxed), M::store(x, 2, relaxed); }, reads}).fault ==
        Fault::none);
}

TEST_CASE("a read-modify-write continues a release sequence and a store ends it") {
  const auto relay = [](std::function<void()> middle) {
    return model::check({[] { M::write(&x, 1), M::store(y, 1, release); },
                         [&] { M::give_up_unless(M::load(y, relaxed) == 1), middle(); },
                         [] { M::require(M::load(y, acquire) != 2 || M::read(&x) == 1); }})
        .fault;
  };
  CHECK(relay([] { M::fetch_add(y, 1, relaxed); }) == Fault::none);
  CHECK(relay([] { M::store(y, 2, relaxed); }) == Fault::data_race);
}

}  // namespace checker_test
