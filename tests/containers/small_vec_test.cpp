#include <millrace/support/small_vec.hpp>

#include "support/catch.hpp"

#include <numeric>
#include <random>

namespace small_vec_test {
using millrace::detail::arena_lists;
using Small = millrace::detail::SmallVec<int, 2>;

TEST_CASE("a small vector holds its first items in itself") {
  const auto inside = [](const Small& items) {
    return static_cast<const void*>(items.data()) == &items.inner();
  };
  Small items(7);
  items.push_back(8);
  CHECK(inside(items));
  items.push_back(items[0]);
  CHECK_FALSE(inside(items));
  CHECK(std::vector(items.begin(), items.end()) == std::vector{7, 8, 7});
  items.resize(2);
  CHECK(inside(Small(items)));
}

TEST_CASE("small vectors follow standard ones through copies and moves and free all they took") {
  const std::ptrdiff_t live_before = arena_lists.live;
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    std::array<Small, 3> small;
    std::array<std::vector<int>, 3> model;
    for (int step = 0; step < 100; ++step) {
      CAPTURE(seed, step);
      const std::size_t to = random() % 3;
      const std::size_t from = random() % 3;
      switch (random() % 8) {
        case 0:
          small[to] = small[from];
          model[to] = model[from];
          break;
        case 1:
          small[to] = std::move(small[from]);
          model[to] = std::exchange(model[from], {});
          break;
        case 2:
          std::swap(small[to], small[from]);
          std::swap(model[to], model[from]);
          break;
        case 3:
          model[to].resize(random() % 6);
          std::iota(model[to].begin(), model[to].end(), step);
          small[to].assign(model[to]);
          break;
        case 4:
          model[to].resize(model[to].size() / 2);
          small[to].resize(model[to].size());
          break;
        default:
          small[to].push_back(step);
          model[to].push_back(step);
      }
      for (const std::size_t each : {to, from}) {
        REQUIRE(std::vector(small[each].begin(), small[each].end()) == model[each]);
      }
    }
  }
  CHECK(arena_lists.live == live_before);
}

}  // namespace small_vec_test
