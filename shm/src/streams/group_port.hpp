// What the operators that publish and subscribe share: a line from each worker's copy to all
// others.
#pragma once

#include "streams/roster.hpp"
#include "streams/waiting.hpp"

#include <millrace/dataflow/dataflow.hpp>
#include <millrace/operators/exchange.hpp>
#include <millrace/simd/bytes.hpp>

namespace millrace::detail::streams {

/// An output without a type, and one capability for it.
class HeldOutput {
 public:
  HeldOutput(const ScopeCore& scope, Operator& owner, std::string_view type) {
    auto output = std::make_unique<OutputBase>(owner, scope.add_location(owner.node));
    output_ = output.get();
    scope.flow->progress.add_initial_capability(output->location());
    output->link(link_);
    stream = add_output(scope, std::move(output), type);
  }
  HeldOutput(const HeldOutput&) = delete;
  HeldOutput& operator=(const HeldOutput&) = delete;
  ~HeldOutput() { drop(); }

  [[nodiscard]] bool held() const { return link_.output != nullptr; }
  [[nodiscard]] Epoch time() const { return time_; }
  void push(Epoch time, const RawBatch& batch) const { output_->readers.push(&time, batch); }

  void advance_to(Epoch time) {
    if (held() && time > time_) {
      output_->update(&time_, -1);
      time_ = time;
      output_->update(&time_, 1);
    }
  }
  void drop() {
    if (held()) {
      output_->unlink(link_);
      output_->update(&time_, -1);
    }
  }

  StreamRef stream;  // For the builder to take.

 private:
  OutputBase* output_;
  Word time_ = 0;
  CapabilityLink link_{.time = &time_};
};

/// An output of an operator that leads to an input of the same operator on every worker. Its times
/// are stages, so its frontier is the stage that all workers have reached.
class GroupLine {
 public:
  GroupLine(const ScopeCore& scope, Operator& owner)
      : output_(scope, owner, "ticket"), input_(add_input(scope, owner)) {
    const StreamRef stream = std::exchange(output_.stream, {});
    feed(scope, input_, stream, make_batch_router(input_, std::nullopt));
    scope.flow->hide_locations(stream->location);
  }

  [[nodiscard]] Epoch stage() const { return output_.held() ? output_.time() : kLastTime; }
  void enter(Epoch stage) { stage == kLastTime ? output_.drop() : output_.advance_to(stage); }
  /// Whether all workers have entered `stage`, and all that they said before it has been heard.
  [[nodiscard]] bool all_entered(Epoch stage) const {
    return input_.frontier().empty() || input_.frontier().words()[0] >= stage;
  }

  template <class Note>
  void say(const Note& note) const {
    output_.push(stage(), {reinterpret_cast<const std::byte*>(&note), sizeof note, 1});
  }
  /// Calls `visit(stage, bytes)` for each note that has arrived.
  template <class Visit>
  void hear(Visit&& visit) {
    while (const std::unique_ptr<Queued> note = input_.pull()) {
      visit(note->time[0], note->batch.buffer.data());
    }
  }

 private:
  HeldOutput output_;
  Edge& input_;
};

/// Keeps an operator that has nothing to do running for a while, and then has a thread wake it.
class Idler {
 public:
  Idler(Operator& owner, Watchable& subject, std::uint32_t& futex, Timeout spin)
      : owner_(owner),
        spin_(spin),
        watcher_(subject, futex, [remote = owner.activator.remote()] { remote.activate(); }) {}

  /// Call it before touching the subject.
  void resume() { watcher_.disarm(); }
  void worked() { drowsy_.reset(); }
  void idle() {
    const Instant time = now();
    if (!drowsy_) {
      drowsy_ = deadline_after(spin_, time);
    }
    time < *drowsy_ ? owner_.activator.activate() : watcher_.arm();
  }

 private:
  Operator& owner_;
  Timeout spin_;
  std::optional<Instant> drowsy_;
  Watcher watcher_;
};

}  // namespace millrace::detail::streams
