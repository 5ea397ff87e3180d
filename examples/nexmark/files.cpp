#include "files.hpp"

#include <filesystem>

#if __has_include(<millrace/formats.hpp>)
#include <millrace/formats.hpp>
#endif

namespace nexmark {

EventFiles::EventFiles(const std::string& folder)
    : persons_({folder + "/person.csv"}),
      auctions_({folder + "/auction.csv"}),
      bids_({folder + "/bid.csv"}) {}

#if __has_include(<millrace/formats.hpp>)

Events EventFiles::read(mr::Scope<>& scope) const {
  return {mr::read_csv<Person>(scope, persons_), mr::read_csv<Auction>(scope, auctions_),
          mr::read_csv<Bid>(scope, bids_)};
}

void write_events(const Events& events, const std::string& folder) {
  std::error_code ignored;  // Opening the files then fails.
  std::filesystem::create_directories(folder, ignored);
  mr::write_csv(events.persons, folder + "/person.csv");
  mr::write_csv(events.auctions, folder + "/auction.csv");
  mr::write_csv(events.bids, folder + "/bid.csv");
}

#else

constexpr const char* kNoCsv = "this millrace was built without CSV: see docs/install.md";
Events EventFiles::read(mr::Scope<>& /*scope*/) const { throw mr::Error(kNoCsv); }
void write_events(const Events& /*events*/, const std::string& /*folder*/) {
  throw mr::Error(kNoCsv);
}

#endif

}  // namespace nexmark
