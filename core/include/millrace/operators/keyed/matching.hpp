// Looking up the matches of a list of records in an index. That can stop at any match, so one hot
// key cannot flood the output.
#pragma once

#include <millrace/operators/keyed/folds.hpp>
#include <millrace/state/key_index.hpp>
#include <millrace/state/pace.hpp>

namespace millrace::detail {

enum class JoinKind : std::uint8_t { inner, left, full, semi, anti };

/// A record of an outer join's side that may be missing.
template <class T>
using Maybe = std::optional<std::remove_cvref_t<View<T>>>;

/// What a kind of join sends. `Combine` is the user's function.
template <JoinKind Kind, class Left, class Right, class Combine>
struct JoinRule {
  static constexpr bool kPairs = Kind != JoinKind::semi && Kind != JoinKind::anti;
  /// Whether a side's record is sent without a partner, if it has a match or if it has none.
  template <bool IsLeft>
  static constexpr bool kSendsMatched = IsLeft && Kind == JoinKind::semi;
  template <bool IsLeft>
  static constexpr bool kSendsUnmatched =
      Kind == JoinKind::full || (IsLeft && (Kind == JoinKind::left || Kind == JoinKind::anti));
  template <bool IsLeft>
  static constexpr bool kSendsAlone = kSendsMatched<IsLeft> || kSendsUnmatched<IsLeft>;

  using LeftArgument = std::conditional_t<Kind == JoinKind::full, Maybe<Left>, Argument<Left>>;
  using RightArgument = std::conditional_t<Kind == JoinKind::inner, Argument<Right>, Maybe<Right>>;
  static_assert(Kind != JoinKind::inner || std::invocable<Combine&, LeftArgument, RightArgument>,
                "join's function takes a record of each side, as View<T> or auto");
  static_assert(!kPairs || Kind == JoinKind::inner ||
                    std::invocable<Combine&, LeftArgument, RightArgument>,
                "an outer join's function takes a record of each side, and one that may be missing "
                "as std::optional<View<T>> or auto");
  using Out = Owned<
      typename std::conditional_t<kPairs, std::invoke_result<Combine&, LeftArgument, RightArgument>,
                                  std::type_identity<Left>>::type>;
  static_assert(Record<Out>, "join's function must return a record");

  /// These call `send` with the result, which may show the arguments.
  template <bool IsLeft>
  [[gnu::always_inline]] decltype(auto) pair(const auto& own, const auto& other, auto&& send) {
    if constexpr (IsLeft) {
      return send(combine(LeftArgument(own), RightArgument(other)));
    } else {
      return send(combine(LeftArgument(other), RightArgument(own)));
    }
  }
  template <bool IsLeft>
  void alone(const auto& own, auto&& send) {
    if constexpr (!kPairs) {
      send(own);
    } else if constexpr (IsLeft) {
      send(combine(LeftArgument(own), RightArgument()));
    } else {
      send(combine(LeftArgument(), RightArgument(own)));
    }
  }

  Combine combine;
};

/// The side that is looked up in.
template <class Records, class KeyOf>
struct Indexed {
  Records records;
  KeyOf& key_of;
  IndexView index;
  bool* matched = nullptr;         // For each record, if the join must know.
  std::size_t visible = kNoIndex;  // Records from this one on do not count.
};

/// How far a list of records has come with its matches.
struct Probing {
  /// `IsLeft` says which side `probes` are. Returns false if it has paused.
  template <bool IsLeft, class Rule, class Time>
  [[gnu::noinline]] bool probe(const auto probes, auto& key_of, const auto table, Rule& rule,
                               Session<typename Rule::Out, Time>& session, kit::Pace& pace) {
    using Out = typename Rule::Out;
    const auto give = [&](auto&& result) { session.give(std::forward<decltype(result)>(result)); };
    std::array<std::uint32_t, kLookupRun> found;
    while (done < probes.size()) {
      const std::size_t first = done;
      const std::size_t count = std::min(probes.size() - first, kLookupRun);
      if (pace.pause(count)) {
        return false;
      }
      [[maybe_unused]] bool all = table.index.find_run(probes, first, count, key_of, table.records,
                                                       table.key_of, found.data());
      if (table.visible < table.records.size()) {
        all = false;
        for (std::uint32_t& latest : std::span(found).first(count)) {
          while (latest != kNoIndex && latest >= table.visible) {
            latest = table.index.next(latest);
          }
        }
      }
      if constexpr (Flat<Out> && sizeof(Out) <= 256 && Rule::kPairs &&
                    !Rule::template kSendsAlone<true>) {
        if (table.index.unique && match == kNoIndex) {
          const auto result_of = [&](std::size_t i) __attribute__((always_inline)) {
            return rule.template pair<IsLeft>(probes[first + i], table.records[found[i]],
                                              [](const auto& result) { return Out(result); });
          };
          if (all) {
            session.give_each(count, result_of);
          } else {
            std::array<std::uint8_t, kLookupRun + 1> matching;
            session.give_each(list_found(found.data(), count, matching.data()),
                              [&](std::size_t m) { return result_of(matching[m]); });
          }
          done += count;
          continue;
        }
      }
      for (; done < first + count; ++done) {
        const auto& record = probes[done];
        if (match == kNoIndex) {
          const std::uint32_t latest = found[done - first];
          if constexpr (Rule::template kSendsAlone<IsLeft>) {
            if ((latest != kNoIndex) == Rule::template kSendsMatched<IsLeft>) {
              if (pace.pause()) {
                return false;
              }
              rule.template alone<IsLeft>(record, give);
            }
          }
          if constexpr (Rule::template kSendsAlone<!IsLeft>) {
            for (std::uint32_t at = latest; at != kNoIndex && !table.matched[at];) {
              table.matched[std::exchange(at, table.index.next(at))] = true;
            }
          }
          match = Rule::kPairs ? latest : kNoIndex;
        }
        if constexpr (Rule::kPairs) {
          for (; match != kNoIndex; match = table.index.next(match)) {
            if (pace.pause()) {
              return false;
            }
            rule.template pair<IsLeft>(record, table.records[match], give);
          }
        }
      }
    }
    return true;
  }

  std::size_t done = 0;
  std::uint32_t match = kNoIndex;  // The next of that record's, if it has begun.
};

/// One side's records of one time.
template <class T>
struct JoinRecords {
  [[nodiscard]] std::size_t size() const { return records.size(); }
  [[nodiscard]] std::size_t bytes() const { return records.bytes(); }
  void clear() {
    records.clear();
    probing = {};
  }

  RecordList<T> records;
  Probing probing;
};

/// Keeps the larger side of a join waiting while the other arrives, so that it can then be streamed
/// and need not be kept.
///
/// The other side may itself be waiting for the larger, as when one source feeds both. So a wait
/// in which nothing came is given up, and the next begins only at four times the size.
class Holding {
 public:
  explicit Holding(const Fabric& fabric) : fabric_(&fabric) {}

  /// Whether to leave a side unread that has kept `bytes`, while the other has had `records`.
  bool holds(std::size_t bytes, std::uint64_t records, const Operator& own) {
    return bytes > allowed_bytes_ && !own.paused && waits(records, own.activator);
  }
  [[nodiscard]] bool waiting() const { return waiting_; }
  /// What it waited for has come.
  void release() { waiting_ = false; }

 private:
  bool waits(std::uint64_t records, const Activator& own);

  const Fabric* fabric_;
  std::size_t allowed_bytes_ = std::size_t{1} << 20;
  std::uint64_t records_ = 0;
  Clock::time_point deadline_;
  Clock::time_point timer_;
  bool waiting_ = false;
};

}  // namespace millrace::detail
