#include "events.hpp"

namespace nexmark {
namespace {

constexpr std::array kFirstNames{"Ada", "Bashir", "Chen", "Dolores", "Emeka", "Freya", "Goran"};
constexpr std::array kLastNames{"Abernathy", "Ito", "Kowalski", "Okonkwo-Lindqvist", "Silva"};
constexpr std::array kCities{"Phoenix", "Sacramento", "Boise", "Portland", "Seattle", "Cheyenne"};
constexpr std::array kStates{"AZ", "CA", "ID", "OR", "WA", "WY"};

}  // namespace

Event make_event(std::uint64_t number) {
  std::uint64_t seed = number;
  const auto below = [&](std::uint64_t limit) {
    seed = mr::hash(std::pair(seed, number));
    return (seed >> 16) % limit;
  };
  // Half of all picks go to a hot id. The others go to a recent one, or one that is yet to come.
  const auto pick = [&](Id newest) {
    return below(2) == 0 ? newest / 16 * 16 : newest + 10 - below(std::min<Id>(newest + 10, 200));
  };

  const Milliseconds time = number + kDisorder - below(kDisorder + 1);
  const std::uint64_t group = number / 50;
  const std::uint64_t place = number % 50;
  if (place == 0) {
    std::string name = kFirstNames[below(kFirstNames.size())];
    name.append(1, ' ').append(kLastNames[below(kLastNames.size())]);
    const std::size_t home = below(kStates.size());
    return Person{group, std::move(name), kCities[home], kStates[home], time};
  }
  if (place <= 3) {
    return Auction{3 * group + place - 1, pick(group), 10 + below(5), 100 + below(10'000), time};
  }
  return Bid{pick(3 * group + 2), pick(group), 100 + below(20'000), time};
}

}  // namespace nexmark
