#include "checkpoint/leader.hpp"

#include <fmt/core.h>

namespace millrace::detail {
namespace {

constexpr auto kFirstRetry = std::chrono::microseconds(20);
constexpr unsigned kMostDoublings = 8;
constexpr auto kFirstLook = std::chrono::milliseconds(10);
constexpr auto kDrainPatience = std::chrono::seconds(10);
// Fewer may only show that progress is on its way.
constexpr unsigned kRoundsUntilStuck = 12;
constexpr unsigned kMostUnaligned = 64;

}  // namespace

CheckpointLeader::CheckpointLeader(Manifest manifest, const Opening& opening, bool aligns,
                                   Letterbox& letters, DiskQueue& queue, const Fabric& fabric)
    : manifest_(std::move(manifest)),
      folder_(opening.folder),
      aligns_(aligns),
      letters_(letters),
      queue_(queue),
      fabric_(fabric) {
  manifest_.number = opening.next_number;
  manifest_.lineage = opening.lineage;
  if (opening.resumed) {
    last_files_ = files_of(*opening.resumed);
    last_number_ = opening.resumed->number;
  } else {
    ask(Phase::saving, Subject::save, manifest_.number);
  }
}

void CheckpointLeader::run(bool defers) {
  for (; !letters_.replies.empty(); letters_.replies.pop_front()) {
    hear(letters_.replies.front());
  }
  if (answers_.size() == fabric_.peers()) {
    conclude_round();
    answers_.clear();
  }
  if (phase_ == Phase::committing && queue_.done()) {
    const bool stops = stops_after_ && !manifest_.finished;
    letters_.to_all({.subject = Subject::committed,
                     .value = last_number_ = manifest_.number++,
                     .flags = manifest_.finished ? Letter::kComplete : 0});
    if (stops) {
      letters_.to_all({.subject = Subject::stop, .value = last_number_});
    }
    phase_ = stops || manifest_.finished ? Phase::over : Phase::idle;
  }
  if (phase_ == Phase::idle && (stopping_ || (wanted_ && !defers))) {
    begin();
  }
  if (phase_ == Phase::settling) {
    const Clock::time_point now = fabric_.now();
    // A timer that is left over puts off the report of a stall, so it looks again early at first.
    alarm_.passed(std::min(begun_at_ + kDrainPatience, now + (now - begun_at_) + kFirstLook), now,
                  letters_.reader);
    if (now - begun_at_ >= kDrainPatience) {
      give_up("records are still in flight 10 s after the sources have stopped");
    } else if (retry_at_ && alarm_.passed(*retry_at_, now, letters_.reader)) {
      ask(Phase::settling, Subject::settle);
    }
  }
}

void CheckpointLeader::hear(const Letter& letter) {
  if (letter.subject == Subject::wanted) {
    stopping_ |= (letter.flags & Letter::kStopping) != 0;
    // Once the workers save, what they want is the checkpoint after that one.
    wanted_ |= letter.value >= manifest_.number + (phase_ >= Phase::saving ? 1 : 0);
  } else if (letter.round == round_) {
    letter.subject == Subject::answer ? answers_.push_back(letter) : settle_again_later();
  }
}

void CheckpointLeader::ask(Phase phase, Subject subject, std::uint64_t value, std::uint64_t flags) {
  phase_ = phase;
  answers_.clear();
  retry_at_.reset();
  letters_.to_all({subject, ++round_, value, flags | (stopping_ ? Letter::kStopping : 0)});
}

void CheckpointLeader::begin() {
  tries_ = stuck_rounds_ = 0;
  begun_at_ = fabric_.now();
  if (aligns_ && (stopping_ || unaligned_left_ == 0)) {
    return ask(Phase::asking, Subject::ask);
  }
  unaligned_left_ -= unaligned_left_ != 0 ? 1 : 0;
  ask(Phase::settling, Subject::settle);
}

void CheckpointLeader::settle_again_later() {
  if (phase_ == Phase::settling && !retry_at_) {
    retry_at_ = fabric_.now() + kFirstRetry * (1 << std::min(tries_++, kMostDoublings));
  }
}

void CheckpointLeader::conclude_round() {
  const auto having = [this](std::uint64_t flag) {
    return static_cast<std::size_t>(
        std::ranges::count_if(answers_, [=](const Letter& own) { return own.flags & flag; }));
  };
  if (phase_ == Phase::asking) {
    return ask(Phase::aligning, Subject::align,
               std::ranges::max(answers_, {}, &Letter::value).value);
  }
  if (phase_ == Phase::aligning) {
    const bool failed = having(Letter::kFailed) != 0;
    unaligned_left_ = failed ? unaligned_next_ : 0;
    unaligned_next_ = failed ? std::min(2 * unaligned_next_, kMostUnaligned) : 1;
    return ask(Phase::settling, Subject::settle);
  }
  if (phase_ == Phase::saving) {
    return commit();
  }
  std::uint32_t in_flight = 0;
  bool agree = true;
  std::string stuck;
  for (const Letter& answer : answers_) {
    ByteReader more(answer.text);
    in_flight += static_cast<std::uint32_t>(more.number());
    stuck = stuck.empty() ? more.text() : stuck;
    agree &= answer.value == answers_[0].value;
  }
  if (in_flight != 0 || !agree || (!stuck.empty() && ++stuck_rounds_ < kRoundsUntilStuck)) {
    return settle_again_later();
  }
  if (!stuck.empty()) {
    return give_up(fmt::format("operator {} leaves input unread", stuck));
  }
  wanted_ = false;
  stops_after_ = stopping_;
  manifest_.finished = having(Letter::kComplete) == answers_.size();
  ask(Phase::saving, Subject::save, manifest_.number);
}

void CheckpointLeader::give_up(std::string_view reason) {
  if (!std::exchange(warned_, true) || stopping_) {
    warn(fmt::format("dataflow \"{}\" cannot take a checkpoint for now: {}", manifest_.dataflow,
                     reason));
  }
  letters_.to_all({.subject = stopping_ ? Subject::stop : Subject::give_up, .value = last_number_});
  ++round_;
  wanted_ = false;
  answers_.clear();
  phase_ = stopping_ ? Phase::over : Phase::idle;
}

std::vector<std::string> CheckpointLeader::files_of(const Manifest& manifest) const {
  std::vector<std::string> files{manifest_path(folder_, manifest.number)};
  for (std::size_t worker = 0; worker < manifest.workers.size(); ++worker) {
    files.push_back(log_path(folder_, manifest.workers[worker].log, worker));
  }
  return files;
}

// Each worker has synced its log, and its name, before it answered.
void CheckpointLeader::commit() {
  manifest_.workers.assign(fabric_.peers(), {});
  for (const Letter& answer : answers_) {
    ByteReader from(answer.text);
    manifest_.workers[answer.sender] = Manifest::Worker::read(from);
  }
  manifest_.unix_ms = static_cast<std::uint64_t>(
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1));
  const std::string draft = folder_ + "/checkpoint-draft";
  queue_.post([draft, bytes = manifest_.bytes()](Disk& disk) { disk.write(draft, 0, bytes); });
  queue_.post([draft](Disk& disk) { disk.sync(draft); });
  queue_.post([draft, path = manifest_path(folder_, manifest_.number)](Disk& disk) {
    disk.rename(draft, path);
  });
  queue_.post([folder = folder_](Disk& disk) { disk.sync(folder); });
  std::vector<std::string> kept = std::exchange(last_files_, files_of(manifest_));
  kept.insert(kept.end(), last_files_.begin(), last_files_.end());
  remove_all_but(std::move(kept));
  phase_ = Phase::committing;
}

void CheckpointLeader::remove_all_but(std::vector<std::string> kept) {
  std::ranges::sort(kept);
  queue_.post([folder = folder_, needed = std::move(kept)](Disk& disk) {
    std::vector<std::string> names = Disk::list(folder);
    std::ranges::sort(names);  // A manifest goes before its logs.
    for (const std::string& name : names) {
      const std::string path = fmt::format("{}/{}", folder, name);
      if ((name.starts_with("checkpoint-") || name.starts_with("log-")) &&
          !std::ranges::binary_search(needed, path)) {
        disk.remove(path);
      }
    }
  });
}

}  // namespace millrace::detail
