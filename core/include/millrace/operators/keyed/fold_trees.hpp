// Records that come and go, and for each key a fold of those that are left.
//
// A key's records are a list. Above a long list stands a tree of states, each the fold of 16 below
// it. A retraction moves the last record into its gap, so it costs two paths to the root.
#pragma once

#include <millrace/operators/keyed/folds.hpp>
#include <millrace/state/saving.hpp>

namespace millrace::detail {

[[noreturn]] void fail_unmatched_retraction();
/// In a contribution's worker: it comes from a checkpoint, so its effect was sent long ago.
inline constexpr std::uint32_t kRestoredBit = std::uint32_t{1} << 31;

/// Sorts `places`, and replaces them by the nodes above them that are below `nodes`.
void go_up_a_level(Vec<std::uint32_t>& places, std::size_t fan_out, std::size_t nodes);

template <class T, class KeyOf, class Fold>
class FoldTrees {
 public:
  FoldTrees(KeyOf key_of, Fold fold, std::size_t worker)
      : key_of_(std::move(key_of)),
        fold_(std::move(fold)),
        worker_(static_cast<std::uint32_t>(worker)) {}

  [[nodiscard]] std::size_t size() const { return records_.size(); }
  [[nodiscard]] std::size_t bytes() const { return records_.bytes() + keys_.bytes(); }

  void apply(const auto& update) {
    const auto& [record, diff] = update;
    if (diff == 0) {
      return;
    }
    Tree& tree = tree_of(record);
    const auto found = records_.add(record);
    if (found.fresh) {
      found.value = {0, static_cast<std::uint32_t>(tree.members.size())};
      tree.members.push_back(found.index);
    }
    change(tree, found.index, found.value, diff);
  }

  /// Sends a `Contribution` for one of the keys that have changed, unless there is none.
  bool send_next(auto& session) {
    if (changed_.empty()) {
      worker_ &= ~kRestoredBit;
      return false;
    }
    const std::uint32_t index = changed_.pop();
    Tree& tree = keys_.value(index);
    const bool present = !tree.members.empty();
    State& root = present ? refold(tree) : nothing_;
    tree.touched.clear();
    give_fields(session, keys_.key(index),
                std::tuple<std::uint32_t, bool, decltype(Fold::partial(root))>(
                    worker_, present, Fold::partial(root)));
    if (!present) {
      tree.levels.clear();
      keys_.erase(index);
    }
    return true;
  }

  // What comes back is sent again, since the other stage has it by workers that may be gone.
  using Input = Update<T>;
  using Entry = std::tuple<std::uint32_t, T, Diff>;
  using Series = Types<Input, Entry>;

  void save(Saving& saving) {
    save_table<Entry>(saving, 1, records_,
                      [this](std::uint32_t index) { return records_.value(index).copies; });
  }
  /// Returns whether it has something to send.
  bool load(const Piece& piece) {
    for (const std::uint32_t index : piece.erased) {
      Member& member = records_.value(index);
      change(tree_of(records_.key(index)), index, member, -member.copies);
    }
    load_entries<Entry>(piece, [this](const auto& record, Diff copies) {
      const Member* const before = records_.find(record);
      apply(std::pair<decltype(record), Diff>(record, copies - (before ? before->copies : 0)));
      return records_.add(record).index;
    });
    worker_ |= changed_.empty() ? 0 : kRestoredBit;
    return !changed_.empty();
  }

 private:
  using State = typename Fold::State;
  static constexpr std::size_t kFanOut = 16;

  struct Member {
    Diff copies;
    std::uint32_t place;
  };
  struct Node {  // A vector of these is never one of bits.
    State state{};
  };
  struct Tree {
    [[nodiscard]] std::size_t bytes() const {
      return 4 * (members.capacity() + touched.capacity()) +
             members.size() / (kFanOut - 1) *
                 (sizeof(State) +
                  (levels.empty() || levels[0].empty() ? 0 : memory_owned_by(levels[0][0].state)));
    }
    Vec<std::uint32_t> members;
    Vec<std::uint32_t> touched;  // Places in that list.
    Vec<Vec<Node>> levels;       // Without the root, which is folded anew each time.
  };

  /// For a change to come.
  Tree& tree_of(const auto& record) {
    const auto key = keys_.add(key_of_(record));
    if (key.value.touched.empty()) {
      changed_.emplace_back(key.index);
    }
    return key.value;
  }

  void change(Tree& tree, std::uint32_t index, Member& member, Diff diff) {
    const std::uint32_t place = member.place;
    tree.touched.push_back(place);
    member.copies += diff;
    if (member.copies == 0) {
      records_.value(tree.members[place] = tree.members.back()).place = place;
      tree.members.pop_back();
      tree.touched.push_back(static_cast<std::uint32_t>(tree.members.size()));
      records_.erase(index);
    }
  }

  State& refold(Tree& tree) {
    std::size_t level = 0;
    std::size_t below = tree.members.size();
    for (; below > kFanOut; ++level) {
      const std::size_t nodes = (below + kFanOut - 1) / kFanOut;
      if (level == tree.levels.size()) {
        tree.levels.emplace_back();
        tree.touched.push_back(0);  // Its first node was the root.
      }
      tree.levels[level].resize(nodes);
      // The last node may have lost children.
      tree.touched.push_back(static_cast<std::uint32_t>(below - 1));
      go_up_a_level(tree.touched, kFanOut, nodes);
      for (const std::uint32_t node : tree.touched) {
        fold_children(tree, level, node * kFanOut, below, tree.levels[level][node].state);
      }
      below = nodes;
    }
    tree.levels.resize(level);
    fold_children(tree, level, 0, below, root_);
    return root_;
  }

  void fold_children(Tree& tree, std::size_t level, std::size_t first, std::size_t all,
                     State& state) {
    for (std::size_t at = first; at < std::min(first + kFanOut, all); ++at) {
      if (level != 0) {
        fold_.merge(state, at == first, Fold::partial(tree.levels[level - 1][at].state));
        continue;
      }
      const Diff copies = records_.value(tree.members[at]).copies;
      if (copies < 0) [[unlikely]] {
        fail_unmatched_retraction();
      }
      detail::add_copies(fold_, state, at == first, records_.key(tree.members[at]), copies);
    }
  }

  KeyOf key_of_;
  Fold fold_;
  std::uint32_t worker_;
  SlotTable<T, Member> records_;
  SlotTable<ResultOf<KeyOf, T>, Tree> keys_;
  FlatArray<std::uint32_t> changed_;
  State root_{};
  State nothing_{};
};

}  // namespace millrace::detail
