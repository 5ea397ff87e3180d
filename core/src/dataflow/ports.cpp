#include <millrace/dataflow/dataflow.hpp>
#include <millrace/dataflow/ports.hpp>

namespace millrace::detail {

[[gnu::flatten]] Sealed pull(Edge& edge, Word* time, Receipt& receipt) {
  const std::unique_ptr<Queued> item = edge.pull();
  if (!item) {
    return {};
  }
  time[0] = item->time[0];
  if (item->time.size() > 1) {
    std::ranges::copy(item->time, time);
  }
  receipt = {&edge.consumer(), edge.port(), edge.consumer().activation};
  return std::move(item->batch);
}

OutputCore::OutputCore(Operator& owner, Location location)
    : OutputBase(owner, location),
      time_words_(static_cast<std::uint8_t>(owner.dataflow.tracker().domain(location).words)) {}

OutputCore::~OutputCore() = default;

void OutputCore::renew(const std::size_t* need) {
  FillerCore& filler = *core_filler_;
  if (small_bytes_ != 0 && !filler.is_open()) {
    Dataflow& flow = owner().dataflow;
    flow.flush_later(*this);
    in_small_buffer_ = true;
    filler.move_into(make_small_buffer(small_bytes_));
  } else if (std::exchange(in_small_buffer_, false)) {
    filler.move_into(acquire(kSmallBytes + filler.stride()));
  } else {
    small_bytes_ = 0;
    filler.renew(*this, [this](Sealed full) { ship(std::move(full)); }, need);
  }
}

[[gnu::flatten]] void OutputCore::flush() {
  Sealed batch = core_filler_->seal();
  if (batch.count != 0) {
    const std::size_t bytes = batch.buffer.size();
    const bool small = bytes <= kSmallBytes && core_filler_->flat();
    small_bytes_ = static_cast<std::uint16_t>(small ? whole_lines(bytes) : 0);
  }
  in_small_buffer_ = false;
  ship(std::move(batch));
}

void OutputCore::ship(Sealed batch) const {
  if (batch.count == 0) {
    return;
  }
  std::array<Word, kMaxTimeWords> time;  // A reader may have this port move on.
  time[0] = core_time_[0];
  if (time_words_ > 1) {
    std::copy_n(core_time_, time_words_, time.data());
  }
  readers.push(time.data(), batch.raw());
}

Buffer OutputCore::acquire(std::size_t bytes) {
  owner().dataflow.flush_later(*this);
  return readers.acquire(owner().dataflow.fabric().pool(), bytes);
}

void OutputCore::follow_path(const Receipt& receipt, Word* time) const {
  if (receipt.reader != &owner() || receipt.activation != owner().activation) {
    fail_port(owner(),
              "used a batch from an earlier run as the right to send; keep a capability from "
              "retain(batch) instead");
  }
  const Path& path = paths[receipt.input];
  if (!path.exists || (path.map != nullptr && !path.map->apply(time, time))) {
    fail_port(owner(), "has no path from this batch's input and time to this output");
  }
}

void OutputCore::check_allowed(const Receipt& receipt, const Word* sent, const Word* wanted) const {
  std::array<Word, kMaxTimeWords> least;
  std::copy_n(sent, time_words_, least.data());
  earliest(receipt, least.data());
  const TimeDomain& domain = owner().dataflow.tracker().domain(location());
  if (!domain.less_equal(least.data(), wanted)) {
    fail_port(owner(), "asked for time " + domain.to_string(wanted) +
                           ", but this batch allows nothing before " +
                           domain.to_string(least.data()));
  }
}

void OutputCore::fail_capability(bool held) const {
  fail_port(owner(),
            held ? "used a capability of another output; each output needs its own, from retain"
                 : "used an empty capability");
}

}  // namespace millrace::detail
