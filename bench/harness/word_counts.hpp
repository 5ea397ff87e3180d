// The table that the C++ word counts share.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "data.hpp"

namespace bench {

/// A word's part in the checksum. A count that is split between workers changes it.
inline u64 word_checksum(u64 word_hash, u64 count) { return hash(word_hash ^ count); }

class WordCounts {
 public:
  void add(std::string_view word) {
    if (const auto found = counts_.find(word); found != counts_.end()) {
      ++found->second;
    } else {
      counts_.emplace(word, 1);
    }
  }

  u64 checksum() const {
    u64 total = 0;
    for (const auto& [word, count] : counts_) total += word_checksum(hash(word), count);
    return total;
  }

 private:
  boost::unordered_flat_map<std::string, u64, millrace::Hash, millrace::Equal> counts_;
};

}  // namespace bench
