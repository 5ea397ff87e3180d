// The queries that look at one bid at a time.
#include "queries.hpp"

#include <filesystem>
#include <fstream>
#include <set>

namespace nexmark {
namespace {

Thousandths in_euros(Price dollars) { return {dollars * 908}; }

/// The part of `text` after that many `separator`s, up to the next.
std::string_view piece(std::string_view text, char separator, int number) {
  for (; number > 0; --number) {
    const std::size_t at = text.find(separator);
    text = at == text.npos ? "" : text.substr(at + 1);
  }
  return text.substr(0, text.find(separator));
}

std::optional<std::string_view> channel_id(std::string_view channel, std::string_view url) {
  constexpr std::array<std::string_view, 4> kKnown{"apple", "google", "facebook", "baidu"};
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (std::size_t id = 0; id < kKnown.size(); ++id) {
    if (std::ranges::equal(channel, kKnown[id], {}, lower)) {
      return std::string_view("0123").substr(id, 1);
    }
  }
  constexpr std::string_view kName = "channel_id=";
  for (std::size_t at = 0; (at = url.find(kName, at)) != url.npos; ++at) {
    if (at == 0 || url[at - 1] == '&' || url[at - 1] == '?') {
      return piece(url.substr(at + kName.size()), '&', 0);
    }
  }
  return std::nullopt;
}

/// Writes each minute's lines to FOLDER/DAY/HH-MM.tsv.
struct MinuteFiles {
  void operator()(auto& input) {
    for (const auto& batch : input) {
      for (const auto& [minute, line] : batch) {
        if (minute != current) {
          open(minute);
        }
        file << line << '\n';
      }
    }
    flush();
  }
  void open(Minute minute) {
    flush();
    path = folder / row(std::chrono::floor<std::chrono::days>(minute));
    std::error_code ignored;  // Opening the file then fails.
    std::filesystem::create_directories(path, ignored);
    path /= row(minute).replace(2, 1, "-") + ".tsv";
    file = std::ofstream(path, begun.insert(minute).second ? std::ios::trunc : std::ios::app);
    current = minute;
  }
  void flush() {
    if (current && !file.flush()) {
      throw mr::Error("cannot write " + path.string() + ": " + std::strerror(errno));
    }
  }

  std::filesystem::path folder;
  std::filesystem::path path{};
  std::ofstream file{};
  std::optional<Minute> current{};
  std::set<Minute> begun{};
};

}  // namespace

Lines q0(const Events& events) {
  return events.bids.map([](mr::View<Bid> bid) { return row(kShort(bid)); });
}

Lines q1(const Events& events) {
  return events.bids.map([](mr::View<Bid> bid) {
    const auto [auction, bidder, price, at, extra] = kShort(bid);
    return row(auction, bidder, in_euros(price), at, extra);
  });
}

Lines q2(const Events& events) {
  return events.bids.flat_map<std::string>([](mr::View<Bid> bid, auto& out) {
    if (const Id auction = mr::get<&Bid::auction>(bid); auction % 123 == 0) {
      out.give(row(auction, kPrice(bid)));
    }
  });
}

Lines q10(const Events& events, const std::string& folder) {
  const auto lines = events.bids.map([](mr::View<Bid> bid) {
    return std::pair(std::chrono::floor<std::chrono::minutes>(mr::get<&Bid::date_time>(bid)),
                     row(kShort(bid)));
  });
  lines.exchange([](const auto& line) { return line.first.time_since_epoch().count(); })
      .sink("MinuteFiles", MinuteFiles{folder});
  return lines.map([](const auto& line) { return line.second; });
}

Lines q13(const Events& events) {
  const auto side = events.bids.scope().range<Id>(0, 10'000).map(
      [](Id key) { return std::pair(key, std::to_string(key)); });
  return events.bids.by_key([](mr::View<Bid> bid) { return mr::get<&Bid::auction>(bid) % 10'000; })
      .join(side.by_key([](const auto& entry) { return entry.first; }).shared(),
            [](mr::View<Bid> bid, const auto& entry) {
              const auto [auction, bidder, price, at, extra] = kShort(bid);
              return row(auction, bidder, price, at, entry.second);
            });
}

Lines q14(const Events& events) {
  return events.bids.flat_map<std::string>([](mr::View<Bid> bid, auto& out) {
    const auto [auction, bidder, price, at, extra] = kShort(bid);
    if (const Thousandths euros = in_euros(price);
        euros.count > 1'000'000'000 && euros.count < 50'000'000'000) {
      const auto hour = (at - std::chrono::floor<std::chrono::days>(at)) / 1h;
      const char* const part = hour >= 8 && hour <= 18   ? "day"
                               : hour <= 6 || hour >= 20 ? "night"
                                                         : "other";
      out.give(row(auction, bidder, euros, part, at, extra,
                   static_cast<Count>(std::ranges::count(extra, 'c'))));
    }
  });
}

Lines q21(const Events& events) {
  return events.bids.flat_map<std::string>([](mr::View<Bid> bid, auto& out) {
    const auto [auction, bidder, price, channel, url, at, extra] = bid;
    if (const auto id = channel_id(channel, url)) {
      out.give(row(auction, bidder, price, channel, *id));
    }
  });
}

Lines q22(const Events& events) {
  return events.bids.map([](mr::View<Bid> bid) {
    const auto [auction, bidder, price, channel, url, at, extra] = bid;
    return row(auction, bidder, price, channel, piece(url, '/', 3), piece(url, '/', 4),
               piece(url, '/', 5));
  });
}

}  // namespace nexmark
