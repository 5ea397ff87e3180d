// Events in a folder's person.csv, auction.csv and bid.csv.
#pragma once

#include "events.hpp"

namespace nexmark {

class EventFiles {
 public:
  /// Throws if one cannot be read.
  explicit EventFiles(const std::string& folder);
  /// They have no watermark, so rows may be in any order, and windows close at the end.
  [[nodiscard]] Events read(mr::Scope<>& scope) const;

 private:
  mr::TextFiles persons_;
  mr::TextFiles auctions_;
  mr::TextFiles bids_;
};

void write_events(const Events& events, const std::string& folder);

}  // namespace nexmark
