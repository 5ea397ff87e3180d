// A model checker for small lock-free programs. It tries every interleaving of their threads, and
// for every load each store that the C++ memory model lets it read, however stale.
//
// The model is the operational one of views: each thread knows, for each word, the oldest store
// that it may still read, and release, acquire and fences pass that knowledge on. It leaves out
// load buffering, and a store is always the newest of its word. It orders `seq_cst` accesses to
// different words less than C++ does, which can add failures but hide none.
//
// A thread is a function of what it has read, and is run again from its start whenever the checker
// needs its next operation. So it must touch shared state only through `Model`.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <set>
#include <source_location>
#include <string>
#include <utility>
#include <vector>

namespace model {

struct Operation {
  enum class Kind : std::uint8_t {
    load,
    store,
    exchange,
    fetch_or,
    fetch_add,
    fence,
    compare_exchange,
    sleep,
    wake,
    read,
    write,
    newest,
    give_up,
    fail,
    end,
  };

  Kind kind;
  const void* word = nullptr;
  std::uint64_t value = 0;
  std::memory_order order = std::memory_order_relaxed;
  std::source_location where;
  std::uint64_t expected = 0;
};

/// Has the running thread do this, and returns what it read.
std::uint64_t perform(const Operation& operation);

/// Takes the place of `millrace::detail::Machine`. Every word starts as zero.
struct Model {
  using Kind = Operation::Kind;
  using Order = std::memory_order;
  using Where = std::source_location;
  template <class T>
  using Same = std::type_identity_t<T>;

  static constexpr int kHalfWordBits = 4;

  template <class T>
  static T load(T& word, Order order, Where where = Where::current()) {
    return access(Kind::load, word, 0, order, where);
  }
  template <class T>
  static void store(T& word, Same<T> value, Order order, Where where = Where::current()) {
    access(Kind::store, word, value, order, where);
  }
  template <class T>
  static T exchange(T& word, Same<T> value, Order order, Where where = Where::current()) {
    return access(Kind::exchange, word, value, order, where);
  }
  template <class T>
  static T fetch_or(T& word, Same<T> bits, Order order, Where where = Where::current()) {
    return access(Kind::fetch_or, word, bits, order, where);
  }
  template <class T>
  static T fetch_add(T& word, Same<T> amount, Order order, Where where = Where::current()) {
    return access(Kind::fetch_add, word, amount, order, where);
  }
  /// It fails only for a reason.
  template <class T>
  static bool compare_exchange(T& word, T& expected, Same<T> value) {
    const auto found = static_cast<T>(
        perform({Kind::compare_exchange, &word, value, Order::relaxed, {}, expected}));
    return std::exchange(expected, found) == found;
  }
  static void fence(Order order, Where where = Where::current()) {
    perform({Kind::fence, nullptr, 0, order, where});
  }

  /// A futex that orders nothing. One sleep in an execution may end by itself.
  static void sleep(std::uint32_t& word, std::uint32_t value,
                    std::chrono::steady_clock::time_point /*deadline*/) {
    perform({Kind::sleep, &word, value});
  }
  static void wake(std::uint32_t& word) { perform({Kind::wake, &word}); }

  /// Plain accesses, which fail if they race.
  static std::uint64_t read(const void* cell) { return perform({Kind::read, cell}); }
  static void write(const void* cell, std::uint64_t value) { perform({Kind::write, cell, value}); }

  /// For assertions: what the word truly holds. It orders nothing.
  static std::uint64_t newest(const void* word) { return perform({Kind::newest, word}); }
  /// Stands for a polling loop: the executions in which the poll succeeds are tried anyway.
  static void give_up_unless(bool succeeded) {
    if (!succeeded) {
      perform({Kind::give_up});
    }
  }
  static void require(bool holds) {
    if (!holds) {
      perform({Kind::fail});
    }
  }

 private:
  template <class T>
  static T access(Kind kind, T& word, Same<T> value, Order order, Where where) {
    return static_cast<T>(perform({kind, &word, static_cast<std::uint64_t>(value), order, where}));
  }
};

/// At most three threads.
using Program = std::vector<std::function<void()>>;

enum class Fault : std::uint8_t { none, data_race, sleeps_for_ever, wrong_result };

struct Verdict {
  Fault fault = Fault::none;
  /// Whether all threads ran to their ends in some execution.
  bool completed = false;
  /// The operations met that are not relaxed, named as in "store in stamp". A fence that several
  /// callers share also names the function before it, as in "fence in news_written after pop".
  std::set<std::string> orderings;
};

/// Checks all executions, with the ordering of this name, if any, made relaxed.
Verdict check(const Program& program, const std::string& weakened = {});

}  // namespace model
