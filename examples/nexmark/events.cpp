#include "events.hpp"

#include <ranges>

namespace nexmark {
namespace {

constexpr std::array kFirstNames{"Ada", "Bashir", "Chen", "Dolores", "Emeka", "Freya", "Goran"};
constexpr std::array kLastNames{"Abernathy", "Ito", "Kowalski", "Okonkwo-Lindqvist", "Silva"};
constexpr std::array kCities{"Phoenix", "Sacramento", "Boise", "Portland", "Seattle", "Cheyenne"};
constexpr std::array kStates{"AZ", "CA", "ID", "OR", "WA", "WY"};
constexpr std::array kHotChannels{"Apple", "Google", "Facebook", "Baidu"};

/// One event's random choices.
class Dice {
 public:
  Dice(const Mix& mix, std::uint64_t number) : mix_(mix), number_(number), seed_(number) {}

  std::uint64_t below(std::uint64_t limit) {
    seed_ = mr::hash(std::pair(seed_, number_));
    return (seed_ >> 16) % limit;
  }
  /// A hot id, or else a recent one or one that is yet to come.
  Id pick(Id newest, std::uint64_t odds, std::uint64_t recent) {
    return below(odds) != odds - 1 ? newest / mix_.hot_span * mix_.hot_span
                                   : newest + 10 - below(std::min(newest + 10, recent));
  }
  Id person() { return pick(number_ / 50, mix_.person_odds, mix_.active_persons); }
  /// From 100 to 100 million, with each number of digits as likely.
  Price price() {
    Price least = 100;
    for (std::uint64_t digits = below(6); digits != 0; --digits) {
      least *= 10;
    }
    return least + below(9 * least);
  }
  std::string letters(std::size_t count) {
    static const std::string kPool = [] {
      std::string pool(8192, ' ');
      for (std::size_t i = 0; i < pool.size(); ++i) {
        pool[i] = static_cast<char>('a' + mr::hash(mr::hash(i)) % 26);
      }
      return pool;
    }();
    return kPool.substr(below(4096), count);
  }

 private:
  const Mix& mix_;
  std::uint64_t number_;
  std::uint64_t seed_;
};

Person make_person(Dice& dice, Id id, Time time) {
  Person person{.id = id, .name = kFirstNames[dice.below(kFirstNames.size())], .date_time = time};
  person.name.append(1, ' ').append(kLastNames[dice.below(kLastNames.size())]);
  const std::size_t home = dice.below(kStates.size());
  person.city = kCities[home];
  person.state = kStates[home];
  person.email_address = dice.letters(8) + "@example.com";
  person.credit_card = std::to_string(1'000'000'000'000'000 + dice.below(1ULL << 47));
  person.extra = dice.letters(120);
  return person;
}

Auction make_auction(Dice& dice, const Mix& mix, Id id, Time time) {
  Auction auction{.id = id, .date_time = time, .seller = dice.person()};
  auction.category = 10 + dice.below(5);
  auction.reserve = 100 + dice.below(10'000);
  auction.initial_bid = 1 + dice.below(auction.reserve);
  const std::uint64_t mean_ms = mix.open_auctions * 50 / 3 / mix.events_per_ms;
  auction.expires = time + std::chrono::milliseconds(1 + dice.below(2 * mean_ms));
  auction.item_name = dice.letters(20);
  auction.description = dice.letters(100);
  auction.extra = dice.letters(320);
  return auction;
}

Bid make_bid(Dice& dice, const Mix& mix, Id newest_auction, Time time) {
  Bid bid{.auction = dice.pick(newest_auction, 2, mix.open_auctions), .date_time = time};
  bid.bidder = dice.person();
  bid.price = dice.price();
  bid.url = "https://example.com";
  for (int folder = 0; folder < 3; ++folder) {
    bid.url.append(1, '/').append(dice.letters(4));
  }
  bid.url += "/item.htm?query=1";
  if (const std::uint64_t channel = dice.below(20'000); channel >= 10'000) {
    bid.channel = kHotChannels[channel % kHotChannels.size()];
  } else {
    bid.channel = "channel-" + std::to_string(channel);
    bid.url += channel % 10 != 0 ? "&channel_id=" + std::to_string(channel) : "";
  }
  bid.extra = dice.letters(60);
  return bid;
}

/// The events of one kind, by its place in `Event`.
template <std::size_t Kind>
auto only(const mr::Stream<Event>& events) {
  return events.flat_map<std::variant_alternative_t<Kind, Event>>(
      [](const mr::View<Event>& event, auto& out) {
        if (event.index() == Kind) {
          out.give(std::get<Kind>(event));
        }
      });
}

}  // namespace

Event make_event(const Mix& mix, std::uint64_t number) {
  Dice dice(mix, number);
  const Time time(std::chrono::milliseconds(number / mix.events_per_ms + mix.disorder_ms -
                                            dice.below(mix.disorder_ms + 1)));
  const std::uint64_t group = number / 50;
  const std::uint64_t place = number % 50;
  if (place == 0) {
    return make_person(dice, group, time);
  }
  if (place <= 3) {
    return make_auction(dice, mix, 3 * group + place - 1, time);
  }
  return make_bid(dice, mix, 3 * group + 2, time);
}

Events generate(mr::Scope<>& scope, const Mix& mix, std::uint64_t count) {
  // Small parts keep all workers at about one event time.
  constexpr std::uint64_t kPart = 1024;
  const auto make = [mix](std::uint64_t number) { return make_event(mix, number); };
  const auto event_time = [](const mr::View<Event>& event) {
    const auto of = []<class V>(const V& own) { return mr::get<&mr::Owned<V>::date_time>(own); };
    return std::visit(of, event).time_since_epoch().count();
  };
  const auto [on_time, late] =
      scope.range(0, count, kPart).map(make).watermark(event_time, mix.watermark_lag.count());
  late.inspect([](const auto& /*event*/) { throw mr::Error("an event came too late"); });
  return {only<0>(on_time), only<1>(on_time), only<2>(on_time)};
}

}  // namespace nexmark
