// The fabric's own ring and doorbell code, run on the model of the C++ memory order.
#include "checker.hpp"
#include "fabric/doorbell.hpp"
#include "fabric/ring.hpp"
#include "support/catch.hpp"

#include <map>

namespace protocols_test {
using namespace millrace::detail;
using model::Fault;
using model::Program;
using M = model::Model;
using enum std::memory_order;

constexpr std::size_t kSlots = 8;
constexpr auto kNoDeadline = std::chrono::steady_clock::time_point::max();

// The model keeps the values; these only lend their addresses.
struct Ring {
  std::array<Slot, kSlots> slots;
  std::array<ReadPosition, 2> positions;
};
Ring there;
Ring back;
std::array<Doorbell, 2> doorbells;
std::int32_t asleep_for_good;
std::uint32_t stalls;
std::array<int, 2> news;
int buffer;
const Bells<M> bells(asleep_for_good);

constexpr std::size_t bytes_for(std::size_t slots) { return slots * 64 - 8; }

class Writer {
 public:
  explicit Writer(Ring& ring, std::size_t readers = 1)
      : slots_(ring.slots), ring_(ring.slots, std::span(ring.positions).first(readers)) {}

  bool write(std::size_t length) {
    std::byte* contents = ring_.claim(bytes_for(length));
    if (contents == nullptr) {
      return false;
    }
    auto* first = reinterpret_cast<Slot*>(contents - 8);
    ++frames_;
    for (Slot& slot : std::span(first, length)) {
      M::write(&slot.rest, frames_);
      // The worst contents: they look like the stamp that this slot gets in the second lap.
      if (&slot != first) {
        M::store(slot.stamp, stamp_for(kSlots + (&slot - slots_.data())), relaxed);
      }
    }
    ring_.publish(bytes_for(length), 1, 0);
    return true;
  }

 private:
  std::span<Slot> slots_;
  RingWriter<M> ring_;
  std::uint64_t frames_ = 0;
};

class Reader {
 public:
  explicit Reader(Ring& ring, std::size_t number = 0)
      : slots_(ring.slots), ring_(ring.slots, ring.positions[number]) {}

  [[nodiscard]] bool has_news() const { return ring_.peek() != nullptr; }

  /// Reads the next frame, which must be of this length. Returns whether that made room.
  bool read(std::size_t length) {
    Slot* first = ring_.peek();
    M::give_up_unless(first != nullptr);
    if (static_cast<std::size_t>(first - slots_.data()) + length > kSlots) {
      const bool made_room = ring_.pop(Slot{});
      return read(length) || made_room;
    }
    ++frames_;
    for (const Slot& slot : std::span(first, length)) {
      M::require(M::read(&slot.rest) == frames_);
    }
    return ring_.pop({.bytes = static_cast<std::uint16_t>(bytes_for(length)), .kind = 1});
  }

 private:
  std::span<Slot> slots_;
  RingReader<M> ring_;
  std::uint64_t frames_ = 0;
};

void sleep_unless(Doorbell& bell, const std::function<bool()>& has_news) {
  bells.sleep(bell, false, kNoDeadline, has_news, [](std::int32_t) {});
}

/// Frames go round the ring, over a skip at its end and over contents that look like stamps.
Program laps(std::size_t readers) {
  static constexpr std::array<std::size_t, 7> kLengths{2, 2, 2, 1, 2, 1, 1};
  Program program{[readers] {
    Writer writer(there, readers);
    for (const std::size_t length : kLengths) {
      M::give_up_unless(writer.write(length));
    }
  }};
  for (std::size_t number = 0; number < readers; ++number) {
    program.emplace_back([number] {
      Reader reader(there, number);
      for (const std::size_t length : kLengths) {
        reader.read(length);
      }
    });
  }
  return program;
}

/// A buffer is filled, lent, read in place, returned and filled again.
Program loan() {
  const auto lender = [] {
    Writer loans(there);
    Reader returns(back);
    for (std::uint64_t round = 1; round <= 3; ++round) {
      M::write(&buffer, round);
      loans.write(1);
      returns.read(1);
    }
  };
  const auto borrower = [] {
    Reader loans(there);
    Writer returns(back);
    for (std::uint64_t round = 1; round <= 3; ++round) {
      loans.read(1);
      M::require(M::read(&buffer) == round);
      returns.write(1);
    }
  };
  return {lender, borrower};
}

/// A receiver sleeps between two messages, in a group that polls its rings or one that marks them.
Program news_for_a_sleeper(bool marked) {
  Doorbell& bell = doorbells[0];
  const auto sender = [marked, &bell] {
    Writer writer(there);
    for (int i = 0; i < 2; ++i) {
      writer.write(1);
      Bells<M>::news_written();
      if (marked) {
        Bells<M>::mark(bell, 1);
      }
      bells.ring(bell);
    }
  };
  const auto receiver = [marked, &bell] {
    Reader reader(there);
    std::uint64_t& marks = bell.senders_with_news[0];
    for (int left = 2; left > 0;) {
      sleep_unless(bell, [&] { return marked ? M::load(marks, relaxed) != 0 : reader.has_news(); });
      if (!marked || Bells<M>::take_marks(marks) != 0) {
        for (; left > 0 && reader.has_news(); --left) {
          reader.read(1);
        }
      }
    }
  };
  return {sender, receiver};
}

/// A writer sleeps on a full ring.
Program room_for_a_sleeper() {
  Doorbell& bell = doorbells[0];
  const auto writer = [&bell] {
    Writer ring(there);
    for (int i = 0; i < 4; ++i) {
      for (bool written = ring.write(2); !written;) {
        M::store(bell.wants_room, 1, relaxed);
        sleep_unless(bell, [&] { return written = ring.write(2); });
        M::store(bell.wants_room, 0, relaxed);
      }
    }
  };
  const auto reader = [&bell] {
    Reader ring(there);
    for (int i = 0; i < 3; ++i) {
      if (ring.read(2)) {
        bells.ring_for_room(bell);
      }
    }
  };
  return {writer, reader};
}

/// Two threads that are no workers each have news for one that is.
Program outsiders() {
  Doorbell& bell = doorbells[0];
  const auto outsider = [&bell](int& own) {
    return [&] {
      M::store(own, 1, relaxed);
      bells.ring_from_outside(bell);
    };
  };
  const auto worker = [&bell] {
    while (M::load(news[0], relaxed) + M::load(news[1], relaxed) < 2) {
      sleep_unless(bell, [&] { return Bells<M>::is_rung_from_outside(bell); });
      Bells<M>::answer_outside(bell);
    }
  };
  return {worker, outsider(news[0]), outsider(news[1])};
}

void sleep_for_good_unless(Doorbell& own, const std::function<bool()>& has_news) {
  bells.sleep(own, true, kNoDeadline, has_news, [&](std::int32_t asleep) {
    if (asleep >= 2) {
      bells.check_for_stall(own, doorbells, std::identity(), stalls);
    }
  });
}

void send_to(Doorbell& bell) {
  M::store(news[0], 1, relaxed);
  Bells<M>::news_written();
  bells.ring(bell);
}

bool arrived() { return M::load(news[0], relaxed) != 0; }

/// Two workers wait for each other, and must find that out.
Program stall() {
  const auto worker = [](Doorbell& own) {
    return [&own] {
      const auto found = [] { return M::load(stalls, seq_cst) != 0; };
      do {
        sleep_for_good_unless(own, found);
      } while (!found());
    };
  };
  return {worker(doorbells[0]), worker(doorbells[1])};
}

/// After a stall one worker sleeps again and the other goes on, so there is no second one.
Program recovery() {
  const auto sleeper = [] {
    for (int i = 0; i < 2; ++i) {
      sleep_for_good_unless(doorbells[0], [] { return false; });
      M::require(M::newest(&stalls) <= 1);
    }
  };
  const auto waker = [] {
    sleep_for_good_unless(doorbells[1], [] { return false; });
    M::require(M::newest(&stalls) <= 1);
    M::give_up_unless(false);
  };
  return {sleeper, waker};
}

/// A message is unread, so there is no stall, even though an outsider rings for no reason.
Program no_stall() {
  const auto sender = [] {
    send_to(doorbells[1]);
    for (int i = 0; i < 2; ++i) {
      sleep_for_good_unless(doorbells[0], [] { return false; });
    }
  };
  const auto receiver = [] {
    sleep_for_good_unless(doorbells[1], arrived);
    M::require(M::newest(&stalls) == 0);
    M::give_up_unless(false);
  };
  return {sender, receiver, [] { bells.ring_from_outside(doorbells[0]); }};
}

/// Checks the program as it is, and then with each of its orderings relaxed in turn. Returns the
/// orderings without which it fails.
std::map<std::string, Fault> needs_of(const Program& program) {
  const model::Verdict verdict = model::check(program);
  REQUIRE(verdict.fault == Fault::none);
  REQUIRE(verdict.completed);
  std::map<std::string, Fault> needs;
  for (const std::string& ordering : verdict.orderings) {
    if (const Fault fault = model::check(program, ordering).fault; fault != Fault::none) {
      needs[ordering] = fault;
    }
  }
  return needs;
}

using Needs = std::map<std::string, Fault>;

TEST_CASE("frames cross a ring whole and in order and only with all four orderings") {
  CHECK(needs_of(laps(GENERATE(1, 2))) == Needs{{"store in stamp", Fault::data_race},
                                                {"load in peek", Fault::data_race},
                                                {"store in pop", Fault::data_race},
                                                {"load in has_room_by_now", Fault::data_race}});
}

TEST_CASE("a lent buffer is never written while it is read") {
  CHECK(needs_of(loan()) ==
        Needs{{"store in stamp", Fault::data_race}, {"load in peek", Fault::data_race}});
}

TEST_CASE("a sleeper is woken for news and only with both fences") {
  CHECK(needs_of(news_for_a_sleeper(false)) ==
        Needs{{"store in stamp", Fault::data_race},
              {"load in peek", Fault::data_race},
              {"fence in news_written after stamp", Fault::sleeps_for_ever},
              {"fence in sleep", Fault::sleeps_for_ever}});
}

TEST_CASE("a sleeper is woken for marked news and only with all four fences") {
  CHECK(needs_of(news_for_a_sleeper(true)) ==
        Needs{{"store in stamp", Fault::data_race},
              {"load in peek", Fault::data_race},
              {"fence in news_written after stamp", Fault::sleeps_for_ever},
              {"fence in news_written after mark", Fault::sleeps_for_ever},
              {"fence in take_marks", Fault::sleeps_for_ever},
              {"fence in sleep", Fault::sleeps_for_ever}});
}

TEST_CASE("a writer is woken for room and only with both fences") {
  CHECK(needs_of(room_for_a_sleeper()) ==
        Needs{{"store in stamp", Fault::data_race},
              {"load in peek", Fault::data_race},
              {"fence in news_written after pop", Fault::sleeps_for_ever},
              {"fence in sleep", Fault::sleeps_for_ever}});
}

TEST_CASE("a sleeper sees the news of each outsider and only with all four orderings") {
  CHECK(needs_of(outsiders()) ==
        Needs{{"exchange in ring_from_outside", Fault::sleeps_for_ever},
              {"exchange in answer_outside", Fault::sleeps_for_ever},
              {"fence in news_written after ring_from_outside", Fault::sleeps_for_ever},
              {"fence in sleep", Fault::sleeps_for_ever}});
}

TEST_CASE("a stall is always found") {
  const model::Verdict verdict = model::check(stall());
  CHECK(verdict.fault == Fault::none);
  CHECK(verdict.completed);
}

TEST_CASE("one stall is not counted twice") {
  CHECK(model::check(recovery()).fault == Fault::none);
}

TEST_CASE("no stall is found while a message is unread") {
  CHECK(model::check(no_stall()).fault == Fault::none);
}

}  // namespace protocols_test
