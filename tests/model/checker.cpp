#include "checker.hpp"

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_set.hpp>
#include <deque>
#include <map>
#include <stdexcept>
#include <string_view>

namespace model {
namespace {

using Kind = Operation::Kind;
using Byte = std::uint8_t;

constexpr std::size_t kThreads = 3;
constexpr std::size_t kWords = 15;
constexpr std::size_t kCells = 10;
constexpr std::size_t kStores = 64;

struct View {
  std::array<Byte, kWords> oldest{};    // For each word, how many of its stores are out of reach.
  std::array<Byte, kThreads> clocks{};  // How many of each thread's plain accesses happened before.

  void join_words(const View& other) {
    std::ranges::transform(oldest, other.oldest, oldest.begin(), std::ranges::max);
  }
  void join(const View& other) {
    join_words(other);
    std::ranges::transform(clocks, other.clocks, clocks.begin(), std::ranges::max);
  }
};

struct Store {
  std::int16_t value;
  View released;
};

struct Cell {
  Byte value;
  std::array<Byte, kThreads> written;  // By the clock of each thread.
  std::array<Byte, kThreads> read;
};

struct ThreadState {
  std::uint16_t step;
  std::uint16_t asleep;
  View now;
  View after_acquire_fence;
  View at_release_fence;
};

// It has no padding, and stores are sorted by word, so equal states have equal bytes.
struct State {
  std::array<ThreadState, kThreads> threads;
  View fenced;  // What the last `seq_cst` fence knew.
  std::array<Cell, kCells> cells;
  std::array<Byte, kWords> last_seq_cst;
  std::array<Byte, kWords> counts;
  Byte woke_by_itself;
  Byte store_count;
  std::array<Store, kStores> stores;

  [[nodiscard]] std::size_t start_of(std::size_t word) const {
    std::size_t start = 0;
    for (std::size_t before = 0; before < word; ++before) {
      start += counts[before];
    }
    return start;
  }
  /// Number 0 is the word's initial value.
  [[nodiscard]] Store store(std::size_t word, std::size_t number) const {
    return number == 0 ? Store{} : stores[start_of(word) + number - 1];
  }
  void append(std::size_t word, const Store& store) {
    if (store_count == kStores) {
      throw std::length_error("the program has too many stores for the model");
    }
    Store* const place = &stores[start_of(word) + counts[word]++];
    std::copy_backward(place, stores.data() + store_count, stores.data() + store_count + 1);
    ++store_count;
    *place = store;
  }
  [[nodiscard]] std::size_t hash() const {
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(this),
                                          offsetof(State, stores) + store_count * sizeof(Store)});
  }
};
static_assert(std::has_unique_object_representations_v<State>);

/// A thread after some history of reads, and what it does next.
struct Step {
  std::vector<std::uint64_t> history;
  Operation operation{Kind::end};
  std::size_t index = 0;  // Of its word or cell.
  std::map<std::uint64_t, std::uint16_t> after;
};

struct Replay {
  struct Suspended {};

  Step* step;
  std::size_t done = 0;
  std::source_location previous;
};
Replay* replay = nullptr;

std::string function_of(const std::source_location& where) {
  std::string_view name = where.function_name();
  name = name.substr(0, name.find('('));
  return std::string(name.substr(name.find_last_of(": ") + 1));
}

std::string name_of(const Operation& operation, const std::source_location& previous) {
  static constexpr std::array kNames{"load", "store", "exchange", "fetch_or", "fetch_add", "fence"};
  const std::string function = function_of(operation.where);
  return kNames.at(static_cast<std::size_t>(operation.kind)) + (" in " + function) +
         (function == "news_written" ? " after " + function_of(previous) : "");
}

bool acquires(std::memory_order order) {
  return order != std::memory_order_relaxed && order != std::memory_order_release;
}

bool releases(std::memory_order order) {
  return order != std::memory_order_relaxed && order != std::memory_order_acquire;
}

class Checker {
 public:
  Checker(const Program& program, const std::string& weakened)
      : program_(program), weakened_(weakened) {}

  Verdict run() && {
    State start{};
    for (std::size_t thread = 0; thread < program_.size(); ++thread) {
      start.threads.at(thread).step = discover(thread, {});
    }
    for (open_.push_back(start); !open_.empty() && verdict_.fault == Fault::none;) {
      const State state = open_.back();
      open_.pop_back();
      expand(state);
    }
    return std::move(verdict_);
  }

 private:
  static constexpr std::uint16_t kEnded = 0;
  static constexpr std::uint16_t kGaveUp = 1;

  static std::size_t index_in(std::vector<const void*>& known, const void* word, std::size_t most) {
    const auto index = static_cast<std::size_t>(std::ranges::find(known, word) - known.begin());
    if (index == most) {
      throw std::length_error("the program has too many words for the model");
    }
    if (index == known.size()) {
      known.push_back(word);
    }
    return index;
  }

  std::uint16_t discover(std::size_t thread, std::vector<std::uint64_t> history) {
    Step step{std::move(history)};
    Replay running{&step};
    replay = &running;
    try {
      program_[thread]();
    } catch (const Replay::Suspended&) {  // NOLINT(bugprone-empty-catch): `step` has the news.
    }
    replay = nullptr;
    Operation& operation = step.operation;
    if (operation.kind == Kind::end || operation.kind == Kind::give_up) {
      return operation.kind == Kind::end ? kEnded : kGaveUp;
    }
    if (operation.order != std::memory_order_relaxed) {
      if (*verdict_.orderings.insert(name_of(operation, running.previous)).first == weakened_) {
        operation.order = std::memory_order_relaxed;
      }
    }
    if (operation.kind == Kind::read || operation.kind == Kind::write) {
      step.index = index_in(cells_, operation.word, kCells);
    } else if (operation.word != nullptr) {
      step.index = index_in(words_, operation.word, kWords);
    }
    if (steps_.size() > UINT16_MAX) {
      throw std::length_error("the program has too many paths for the model");
    }
    steps_.push_back(std::move(step));
    return static_cast<std::uint16_t>(steps_.size() - 1);
  }

  void advance(State& state, std::size_t thread, std::int64_t read = 0) {
    const auto result = static_cast<std::uint64_t>(read);
    ThreadState& own = state.threads[thread];
    Step& step = steps_[own.step];
    if (!step.after.contains(result)) {
      std::vector<std::uint64_t> history = step.history;
      history.push_back(result);
      step.after[result] = discover(thread, std::move(history));
    }
    own.step = step.after[result];
    own.asleep = 0;
    if (own.step <= kGaveUp) {
      own = {own.step};
    }
  }

  void offer(const State& state) {
    if (seen_.insert(state.hash()).second) {
      open_.push_back(state);
    }
  }

  void expand(const State& state) {
    bool moves = false;
    bool sleeps = false;
    bool gave_up = false;
    for (std::size_t thread = 0; thread < kThreads; ++thread) {
      // A race is found whichever access comes first, so plain ones need no interleaving.
      const Kind kind = steps_[state.threads[thread].step].operation.kind;
      if (kind == Kind::read || kind == Kind::write || kind == Kind::fail) {
        return take_turn(state, thread);
      }
    }
    for (std::size_t thread = 0; thread < kThreads; ++thread) {
      const ThreadState& own = state.threads[thread];
      gave_up |= own.step == kGaveUp;
      sleeps |= own.asleep != 0;
      if (own.asleep != 0 && state.woke_by_itself == 0) {
        State next = state;
        next.woke_by_itself = 1;
        advance(next, thread);
        offer(next);
      } else if (own.asleep == 0 && own.step > kGaveUp) {
        moves = true;
        take_turn(state, thread);
      }
    }
    if (!moves && !gave_up) {
      verdict_.completed |= !sleeps;
      verdict_.fault = sleeps ? Fault::sleeps_for_ever : Fault::none;
    }
  }

  void take_turn(State state, std::size_t thread) {
    ThreadState& own = state.threads[thread];
    const Step& step = steps_[own.step];
    const Operation& operation = step.operation;
    std::int64_t result = 0;
    switch (operation.kind) {
      case Kind::load:
        return load(state, thread, step);
      case Kind::fence:
        fence(state, own, operation.order);
        break;
      case Kind::read:
      case Kind::write:
        result = access_plainly(state, thread, step);
        break;
      case Kind::newest:
        result = state.store(step.index, state.counts[step.index]).value;
        break;
      case Kind::sleep:
        if (state.store(step.index, state.counts[step.index]).value ==
            static_cast<std::int64_t>(operation.value)) {
          own.asleep = 1;
          return offer(state);
        }
        break;
      case Kind::wake:
        for (std::size_t other = 0; other < kThreads; ++other) {
          const ThreadState& sleeper = state.threads[other];
          if (sleeper.asleep != 0 && steps_[sleeper.step].index == step.index) {
            advance(state, other);
          }
        }
        break;
      case Kind::fail:
        verdict_.fault = Fault::wrong_result;
        return;
      default:
        result = modify(state, own, step);
    }
    advance(state, thread, result);
    offer(state);
  }

  static Store observe(const State& state, ThreadState& own, const Step& step, Byte number) {
    const Store store = state.store(step.index, number);
    own.now.oldest[step.index] = number;
    (acquires(step.operation.order) ? own.now : own.after_acquire_fence).join(store.released);
    own.after_acquire_fence.join(own.now);
    return store;
  }

  void load(const State& state, std::size_t thread, const Step& step) {
    Byte number = state.threads[thread].now.oldest[step.index];
    if (step.operation.order == std::memory_order_seq_cst) {
      number = std::max(number, state.last_seq_cst[step.index]);
    }
    for (; number <= state.counts[step.index]; ++number) {
      State next = state;
      advance(next, thread, observe(state, next.threads[thread], step, number).value);
      offer(next);
    }
  }

  static std::int64_t modify(State& state, ThreadState& own, const Step& step) {
    const Operation& operation = step.operation;
    // A read-modify-write continues the release sequence of the store that it reads.
    const Store before = operation.kind == Kind::store
                             ? Store{}
                             : observe(state, own, step, state.counts[step.index]);
    if (operation.kind == Kind::compare_exchange &&
        before.value != static_cast<std::int64_t>(operation.expected)) {
      return before.value;
    }
    const auto given = static_cast<std::int64_t>(operation.value);
    const std::int64_t value = operation.kind == Kind::fetch_or    ? before.value | given
                               : operation.kind == Kind::fetch_add ? before.value + given
                                                                   : given;
    Store after{static_cast<std::int16_t>(value), before.released};
    if (after.value != value) {
      throw std::length_error("the program has too large a value for the model");
    }
    own.now.oldest[step.index] = state.counts[step.index] + 1;
    own.after_acquire_fence.join(own.now);
    after.released.join(releases(operation.order) ? own.now : own.at_release_fence);
    state.append(step.index, after);
    if (operation.order == std::memory_order_seq_cst) {
      state.last_seq_cst[step.index] = state.counts[step.index];
    }
    return before.value;
  }

  static void fence(State& state, ThreadState& own, std::memory_order order) {
    if (acquires(order)) {
      own.now.join(own.after_acquire_fence);
    }
    if (order == std::memory_order_seq_cst) {
      own.now.join_words(state.fenced);
      state.fenced.join_words(own.now);
      own.after_acquire_fence.join(own.now);
    }
    if (releases(order)) {
      own.at_release_fence = own.now;
    }
  }

  std::int64_t access_plainly(State& state, std::size_t thread, const Step& step) {
    auto& clocks = state.threads[thread].now.clocks;
    Cell& cell = state.cells[step.index];
    const bool writes = step.operation.kind == Kind::write;
    for (std::size_t other = 0; other < kThreads; ++other) {
      if (cell.written[other] > clocks[other] || (writes && cell.read[other] > clocks[other])) {
        verdict_.fault = Fault::data_race;
      }
    }
    (writes ? cell.written : cell.read)[thread] = ++clocks[thread];
    if (writes) {
      cell.value = static_cast<Byte>(step.operation.value);
    }
    return cell.value;
  }

  const Program& program_;
  const std::string& weakened_;
  Verdict verdict_;
  std::deque<Step> steps_{2};  // The first are `kEnded` and `kGaveUp`.
  std::vector<const void*> words_;
  std::vector<const void*> cells_;
  std::vector<State> open_;
  boost::unordered_flat_set<std::size_t> seen_;
};

}  // namespace

std::uint64_t perform(const Operation& operation) {
  if (replay->done == replay->step->history.size()) {
    replay->step->operation = operation;
    throw Replay::Suspended();
  }
  replay->previous = operation.where;
  return replay->step->history[replay->done++];
}

Verdict check(const Program& program, const std::string& weakened) {
  return Checker(program, weakened).run();
}

}  // namespace model
