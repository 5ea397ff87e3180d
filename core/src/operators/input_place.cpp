#include "operators/input_place.hpp"

#include <millrace/dataflow/dataflow.hpp>

#include <fmt/core.h>

namespace millrace::detail {
namespace {

struct NotedInput {
  SmallVec<Word> next;  // Empty if it had ended.
  SmallVec<Word> last;
  std::uint64_t records = 0;
};

void note_words(ByteWriter& note, std::span<const Word> words) {
  note.add(words.size());
  for (const Word word : words) {
    note.add(word);
  }
}

SmallVec<Word> noted_words(ByteReader& note) {
  SmallVec<Word> words;
  for (std::uint64_t left = note.number(); left != 0; --left) {
    words.push_back(note.number());
  }
  return words;
}

}  // namespace

InputCore::SavedPlace::SavedPlace(std::shared_ptr<InputCore> input, Operator& owner, Merge merge)
    : SavedPart("position"),
      input_(std::move(input)),
      owner_(owner),
      domain_(owner.dataflow.tracker().domain(owner.location)),
      merge_(merge) {
  lasts = true;
  last_.resize(domain_.words);
  domain_.write_minimum(last_.data());
  settings = "times from " + domain_.to_string(last_.data());
}

void InputCore::SavedPlace::check_asked() const {
  if (!asked) {
    refuse_checkpoints(owner_,
                       "the program does not ask where to go on from. Call resume() on this input "
                       "first, and send from the time that it gives");
  }
}

bool InputCore::SavedPlace::holds(const Word* time) const {
  return owner_.paused || owner_.dataflow.frozen || (stop_ && *time >= *stop_);
}

void InputCore::SavedPlace::pass_on(const Word* time, const RawBatch& batch) {
  if (domain_.compare(time, last_.data()) != 0) {
    if (to_drop_ != 0) {
      fail_resume(owner_,
                  fmt::format("it had sent {} records at time {}, and now only {}", records_,
                              domain_.to_string(last_.data()), records_ - to_drop_));
    }
    last_.assign({time, domain_.words});
    records_ = 0;
  }
  const std::size_t dropped = std::min<std::uint64_t>(to_drop_, batch.count);
  to_drop_ -= dropped;
  records_ += batch.count - dropped;
  owner_.records_fed += batch.count - dropped;
  if (dropped == 0) {
    input_->output_->readers.push(time, batch);
  } else if (dropped != batch.count) {
    const Slice rest{batch, dropped, batch.count - dropped};
    input_->output_->readers.push(time, merge_({&rest, 1}, owner_.dataflow.fabric().pool()).raw());
  }
}

const Word* InputCore::SavedPlace::next_time() const {
  if (ended || input_->output_ == nullptr) {
    return nullptr;
  }
  if (!input_->stash_.empty()) {
    return input_->stash_.front().time.data();
  }
  const CapabilityLink* const held = input_->output_->capabilities();
  return held != nullptr ? held->time : nullptr;
}

void InputCore::SavedPlace::save(Saving& saving) {
  const Word* const next = next_time();
  note_words(saving.note, {next, next != nullptr ? domain_.words : 0});
  note_words(saving.note, last_);
  saving.note.add(records_);
}

void InputCore::SavedPlace::restore(Notes& notes) {
  std::vector<NotedInput> all;
  for (ByteReader& note : notes.by_worker) {
    all.push_back({noted_words(note), noted_words(note), note.number()});
  }
  NotedInput own;
  if (notes.same_workers()) {
    own = all[notes.index];
  } else {
    own.last = last_;
    for (const NotedInput& other : all) {
      if (!other.next.empty() &&
          (own.next.empty() || domain_.compare(other.next.data(), own.next.data()) < 0)) {
        own.next = other.next;
      }
    }
    const auto is_past = [&](const NotedInput& other) {
      return (other.records != 0 && domain_.compare(other.last.data(), own.next.data()) >= 0) ||
             (!other.next.empty() && !domain_.less_equal(own.next.data(), other.next.data()));
    };
    if (!own.next.empty() && std::ranges::any_of(all, is_past)) {
      fail_resume(owner_, fmt::format("it was in the middle of time {}, so it needs --workers {}. "
                                      "Stop that with SIGTERM, which waits for the next time",
                                      domain_.to_string(own.next.data()), all.size()));
    }
  }
  ended = own.next.empty();
  last_ = own.last;
  records_ = own.records;
  to_drop_ = !ended && domain_.compare(own.next.data(), last_.data()) == 0 ? records_ : 0;
  input_->move_on(ended ? nullptr : own.next.data());
}

void InputCore::SavedPlace::pause(bool paused) {
  stop_.reset();
  const Word* const next = next_time();
  if (paused && pinned_.empty() && next != nullptr) {
    pinned_.assign({next, domain_.words});
    owner_.dataflow.update(owner_.location, pinned_.data(), 1);
  } else if (!paused && !pinned_.empty()) {
    owner_.dataflow.update(owner_.location, pinned_.data(), -1);
    pinned_.clear();
  }
}

std::uint64_t InputCore::SavedPlace::progress() const {
  const Word* const next = next_time();
  return owner_.records_fed + (next != nullptr ? next[0] + 1 : 0);
}

std::optional<Word> InputCore::SavedPlace::unused_time() const {
  if (!domain_.scalar) {
    return std::nullopt;
  }
  return last_[0] + (records_ != 0 && ~last_[0] != 0 ? 1 : 0);
}

bool InputCore::SavedPlace::stop_at(Word time) {
  if (!domain_.scalar) {
    return true;
  }
  if (std::exchange(stop_, time) != time) {
    owner_.activator.activate();
  }
  const Word* const next = next_time();
  return next == nullptr || *next >= time;
}

}  // namespace millrace::detail
