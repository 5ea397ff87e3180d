#include <millrace/containers/untyped.hpp>
#include <millrace/simd/bytes.hpp>

#include "checkpoint/log.hpp"
#include "checkpoint/log_format.hpp"

#include <fmt/core.h>
#include <numeric>

namespace millrace::detail {
namespace {

class LogReader {
 public:
  LogReader(const std::string& folder, const Manifest& manifest, std::size_t worker)
      : own_(manifest.workers[worker]),
        worker_(worker),
        path_(log_path(folder, own_.log, worker)) {}

  LogHead head_at(std::uint64_t offset) {
    const auto head = load<LogHead>(peek(offset, sizeof(LogHead)).data());
    if (head.body_bytes > own_.log_bytes || head.bytes() > own_.log_bytes - offset) {
      fail_at(offset);
    }
    return head;
  }

  /// The whole entry, valid until the next call.
  std::span<const std::byte> checked(std::uint64_t offset, const LogHead& head) {
    const auto entry = peek(offset, head.bytes());
    if (entry_checksum(entry, log_seed(own_.log, worker_, offset)) != head.checksum) {
      fail_at(offset);
    }
    return entry;
  }

  [[noreturn]] void fail_at(std::uint64_t offset) const {
    throw DamagedCheckpoint(path_,
                            fmt::format("the entry at offset {} is not as it was written", offset));
  }

 private:
  static constexpr std::size_t kLeastReadBytes = std::size_t{256} << 10;

  std::span<const std::byte> peek(std::uint64_t offset, std::size_t bytes) {
    if (offset < start_ || offset + bytes > start_ + filled_) {
      window_.resize(std::max({window_.size(), bytes, kLeastReadBytes}));
      start_ = offset;
      filled_ = Disk::read(path_, offset, window_);
      if (filled_ < bytes) {
        throw DamagedCheckpoint(path_,
                                fmt::format("it is shorter than its {} bytes", own_.log_bytes));
      }
    }
    return std::as_bytes(std::span(window_)).subspan(offset - start_, bytes);
  }

  const Manifest::Worker& own_;
  std::size_t worker_;
  std::string path_;
  std::vector<char> window_;
  std::uint64_t start_ = 0;
  std::size_t filled_ = 0;
};

// With 4 workers before and 6 now, an even worker's keys can only have been an even one's.
bool is_read_here(Spread spread, std::size_t writer, std::size_t writers, const Fabric& fabric) {
  const std::size_t common = std::gcd(writers, fabric.peers());
  return spread == Spread::everywhere ? writer == 0
         : spread == Spread::by_key   ? writer % common == fabric.index() % common
                                      : writer % fabric.peers() == fabric.index();
}

LoadedLog load_log(const std::string& folder, const Manifest& manifest, std::size_t worker,
                   std::span<const OwnedPart> parts, const std::vector<bool>& wanted,
                   Fabric& fabric) {
  const Manifest::Worker& own = manifest.workers[worker];
  LogReader log(folder, manifest, worker);
  const bool is_own = worker == fabric.index() && manifest.workers.size() == fabric.peers();
  LoadedLog loaded;
  std::map<std::uint64_t, Vec<std::uint32_t>> places;  // For each section in use.
  const LogHead list = log.head_at(own.sections_at);
  const auto numbers = log.checked(own.sections_at, list).subspan(list.body_at());
  for (std::size_t at = 0; at < numbers.size(); at += sizeof(std::uint64_t)) {
    places.try_emplace(places.end(), load<std::uint64_t>(&numbers[at]));
  }
  Vec<std::uint32_t> erased;
  LogHead head{};
  for (std::uint64_t offset = 0; offset < own.log_bytes; offset += head.bytes()) {
    head = log.head_at(offset);
    loaded.last_section = std::max(loaded.last_section, head.section);
    const auto section = places.find(head.section);
    if (section == places.end() || head.part >= parts.size() || !wanted[head.part]) {
      continue;
    }
    SavedPart& part = *parts[head.part].part;
    const auto entry = log.checked(offset, head);
    const auto body = entry.subspan(head.body_at(), head.body_bytes);
    if (head.series >= part.series.size()) {
      log.fail_at(offset);
    }
    bool continued = false;
    Piece piece{
        .series = head.series,
        .tag = head.tag,
        .time = entry.subspan(sizeof(head), head.time_bytes),
        .worker = worker,
        .index = fabric.index(),
        .peers = fabric.peers(),
        .filters = part.spread == Spread::by_key && manifest.workers.size() != fabric.peers(),
        .places = &section->second,
        .section = is_own ? head.section : 0,
        .continued = &continued};
    if (head.kind == kLoggedErasures) {
      erased.clear();
      for (std::size_t at = 0; at + sizeof(std::uint32_t) <= body.size();
           at += sizeof(std::uint32_t)) {
        if (std::uint32_t& place = piece.place_of(load<std::uint32_t>(&body[at])); ~place != 0) {
          erased.push_back(std::exchange(place, ~std::uint32_t{0}));
        }
      }
      piece.erased = erased;
    } else {
      piece.batch = {fabric.pool().acquire(body.size()), head.count};
      piece.batch.buffer.resize(body.size());
      std::ranges::copy(body, piece.batch.buffer.data());
      validate_batch(part.series[head.series], piece.batch.raw());
    }
    part.load(piece);
    if (continued) {
      const std::string time(reinterpret_cast<const char*>(piece.time.data()), piece.time.size());
      LogSection& kept =
          loaded.continued
              .try_emplace(head.section, LogSection{0, head.part, head.series, head.tag, time})
              .first->second;
      kept.logged_records += head.count;
      kept.logged_bytes += head.bytes();
    }
  }
  return is_own ? loaded : LoadedLog{};
}

}  // namespace

void verify_log(const std::string& folder, const Manifest& manifest, std::size_t worker) {
  const Manifest::Worker& own = manifest.workers[worker];
  const std::string path = log_path(folder, own.log, worker);
  if (own.log != 0 && ::access(path.c_str(), F_OK) != 0 && errno == ENOENT) {
    throw DamagedCheckpoint(path, "it is missing");
  }
  LogReader log(folder, manifest, worker);
  for (std::uint64_t offset = 0; offset < own.log_bytes;) {
    offset += log.checked(offset, log.head_at(offset)).size();
  }
}

LoadedLog load_logs(const std::string& folder, const Manifest& manifest,
                    std::span<const OwnedPart> parts, Fabric& fabric) {
  LoadedLog own_log;
  for (std::size_t worker = 0; worker < manifest.workers.size(); ++worker) {
    std::vector<bool> wanted;
    for (const OwnedPart& own : parts) {
      wanted.push_back(manifest.workers[worker].shares[wanted.size()].records != 0 &&
                       is_read_here(own.part->spread, worker, manifest.workers.size(), fabric));
    }
    if (std::ranges::count(wanted, true) != 0) {
      LoadedLog loaded = load_log(folder, manifest, worker, parts, wanted, fabric);
      if (worker == fabric.index()) {
        own_log = std::move(loaded);
      }
    }
  }
  return own_log;
}

}  // namespace millrace::detail
