#include <millrace/dataflow/worker_core.hpp>
#include <millrace/operators/input_core.hpp>

#include "operators/input_place.hpp"

namespace millrace::detail {
namespace {

// A sender that never stepped would starve its peers of credit. One that stepped after every batch
// would send them half-filled buffers.
constexpr std::size_t kBuffersPerStep = 8;

}  // namespace

class InputCore::InputLogic final : public Logic {
 public:
  explicit InputLogic(std::shared_ptr<InputCore> input) : input_(std::move(input)) {}
  ~InputLogic() override {
    input_->release();
    input_->stash_.clear();
    input_->output_ = nullptr;
    input_->ended_before_ = input_->place_ != nullptr && input_->place_->ended;
    input_->place_ = nullptr;
  }

  bool run() override {
    input_->drain_stash();
    input_->flow_->flush_outputs();  // This too runs code that may add to the stash.
    return !input_->stash_.empty();
  }
  void close() override { input_->close(); }

 private:
  std::shared_ptr<InputCore> input_;
};

StreamRef InputCore::attach(const std::shared_ptr<InputCore>& input, const ScopeCore& scope,
                            Name name, std::string_view type) {
  if (input->flow_ || input->closed_) {
    fail("this input is closed or feeds a stream already; give that stream more readers instead");
  }
  Operator& source = add_operator(scope, std::move(name));
  auto output = std::make_unique<OutputBase>(source, scope.add_location(source.node));
  input->flow_ = *scope.owner;
  input->output_ = output.get();
  source.logic = std::make_unique<InputLogic>(input);
  return add_output(scope, std::move(output), type);
}

void InputCore::keep_place(const std::shared_ptr<InputCore>& input, Merge merge) {
  if (Operator& owner = input->output_->owner(); is_saved(owner)) {
    auto place = std::make_shared<SavedPlace>(input, owner, merge);
    input->place_ = place.get();
    add_part(owner, std::move(place));
  }
}

bool InputCore::resume() {
  if (place_ != nullptr) {
    place_->asked = true;
  }
  check_open();
  return !ended_before_ && (place_ == nullptr || !place_->ended);
}

void InputCore::add_initial_capability() {
  flow_->progress.add_initial_capability(output_->location());
}

bool InputCore::check_open() const {
  if (!flow_ || flow_->state() == FlowState::building) [[unlikely]] {
    fail("this input feeds no dataflow yet: pass it to scope.from, and send once that is built");
  }
  if (closed_) [[unlikely]] {
    fail("this input is closed");
  }
  if (!flow_->running()) [[unlikely]] {
    flow_->lifetime.throw_if_stopped(false);
  } else if (place_ != nullptr) [[unlikely]] {
    place_->check_asked();
  }
  return flow_->running() && output_ != nullptr;
}

Buffer InputCore::acquire(std::size_t bytes) {
  if (!check_open()) {
    return flow_->fabric().pool().acquire(bytes);
  }
  flow_->flush_later(*this);
  begun_inside_ = flow_->entered();
  Pool& pool = flow_->fabric().pool();
  return begun_inside_ ? pool.acquire(bytes) : output_->readers.acquire(pool, bytes);
}

void InputCore::flush() {
  // Sent at once, it could make the dataflow send again, and again, and the step would never end.
  if (begun_inside_) [[unlikely]] {
    return ship_rest();
  }
  const FlagGuard guard(path_is_free_);
  ship_rest();
}

inline void InputCore::pass_on(const Word* time, const RawBatch& batch) {
  if (place_ != nullptr) [[unlikely]] {
    return place_->pass_on(time, batch);
  }
  output_->owner().records_fed += batch.count;
  output_->readers.push(time, batch);
}

void InputCore::ship(const Word* time, const RawBatch& batch) {
  if (!flow_->running() || output_ == nullptr || (place_ != nullptr && place_->ended)) {
    return;
  }
  const bool held = place_ != nullptr && place_->holds(time);
  unstepped_bytes_ += batch.bytes;
  const bool path_is_free = std::exchange(path_is_free_, false) || !flow_->entered();
  if (path_is_free && stash_.empty() && !held) [[likely]] {
    begun_inside_ = false;
    flow_->enter([&] {
      output_->owner().take_turn([this, time, &batch] { pass_on(time, batch); });
      // The caller goes on to add a record or to change the time, and expects nothing to be open.
      if (begun_inside_) [[unlikely]] {
        ship_rest();
      }
    });
    return;
  }
  const std::size_t words = flow_->tracker().domain(output_->location()).words;
  stash_.push({keep(batch, flow_->fabric().pool()), {time, time + words}});
  output_->update(time, 1);
  if (!held) {
    output_->owner().activator.activate();
  }
}

void InputCore::drain_stash() {
  // What is sent meanwhile waits for the next run.
  std::size_t waiting = 0;
  stash_.for_each([&](const Stashed&) { ++waiting; });
  for (; waiting != 0 && (place_ == nullptr || !place_->holds(stash_.front().time.data()));
       --waiting) {
    const Stashed next = stash_.pop();
    pass_on(next.time.data(), next.batch.raw());
    output_->update(next.time.data(), -1);
  }
}

bool InputCore::can_step() const {
  return flow_->running() && !flow_->entered() && !flow_->worker().scheduler.stepping();
}

void InputCore::step() {
  if (can_step()) {
    unstepped_bytes_ = 0;
    flow_->worker().scheduler.step();
  }
}

void InputCore::pace(bool wait) {
  if (wait && full() && can_step()) {
    unstepped_bytes_ = 0;
    flow_->worker().run_until([this] { return !full() || !flow_->running(); });
  } else if (unstepped_bytes_ >=
             std::max(kBuffersPerStep, 2 * flow_->fabric().peers()) * kBufferBytes) {
    step();
  }
}

void InputCore::close() {
  if (!std::exchange(closed_, true) && flow_) {
    ship_rest();
    release();
  }
}

void InputCore::close_quietly() noexcept {
  try {
    close();
  } catch (...) {
    abandon();
  }
}

void InputCore::abandon() {
  release();
  if (flow_ && !closed_) {
    flow_->lifetime.cancel("an exception left the scope of one of its inputs");
  }
}

}  // namespace millrace::detail
