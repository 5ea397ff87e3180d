// Reads a capture back as a stream, on any number of workers.
#pragma once

#include <millrace/operators/drain_then_fail.hpp>
#include <millrace/operators/saved_captures.hpp>

namespace millrace::detail {

/// The logic of one worker's replay. A damaged part keeps its capabilities for good.
template <class T, class Time>
class Replayer {
 public:
  Replayer(std::vector<CaptureReader> readers, OperatorBuilder<Time>& builder, Pool& pool,
           OutputPort<T, Time>& records, OutputPort<std::string, Time>& faults)
      : pool_(&pool),
        records_(&records),
        faults_(&faults),
        reading_(builder.capability(faults)),
        saved_(std::make_shared<ReplayedParts>(builder.own(), std::move(readers))) {
    const Capability<Time> first = builder.capability(records);
    for (CaptureReader& reader : saved_->readers) {
      reader.expect_records(schema_of<T>());
      reader.expect_times(time_format<Time>());
      parts_.push_back({reader, CapabilitySet<Time>(first)});
    }
    builder.own().reach = Reach::one_record;
    if (is_saved(builder.own())) {
      add_part(builder.own(), saved_);
    }
  }

  void operator()() {
    if (!std::exchange(started_, true)) {
      for (Part& part : parts_) {
        advance(part, part.reader.frontier());  // It may come from a checkpoint.
      }
    }
    if (is_paused(*records_)) {
      return;
    }
    for (std::size_t i = 0; i < kEntriesPerRun && !records_->throttled(); ++i) {
      current_ = current_ != nullptr ? current_ : furthest_behind();
      if (current_ == nullptr) {
        reading_.drop();
        return;
      }
      read(*current_);
    }
    if (!records_->throttled()) {
      records_->activator().activate();
    }
  }

 private:
  static constexpr std::size_t kEntriesPerRun = 64;
  using Stored = StoredTime<Time>;

  struct Part {
    CaptureReader& reader;
    CapabilitySet<Time> held;
    bool stopped = false;
  };

  // Reading that part next keeps few times open downstream.
  Part* furthest_behind() {
    Part* found = nullptr;
    for (Part& part : parts_) {
      if (!part.stopped &&
          (found == nullptr || part.held.begin()->time() < found->held.begin()->time())) {
        found = &part;
      }
    }
    return found;
  }

  void read(Part& part) {
    CaptureReader::Entry entry;
    try {
      entry = part.reader.next(*pool_);
    } catch (const Error& error) {
      faults_->at(reading_).give(std::string_view(error.what()));
      part.stopped = true;
      current_ = nullptr;
      return;
    }
    if (!entry.is_frontier()) {
      const Capability<Time> capability = part.held.delayed(Stored::read(entry.times.data()));
      records_->at(capability).give_batch({std::move(entry.batch.buffer), entry.batch.count});
      return;
    }
    advance(part, entry.times);
  }

  void advance(Part& part, std::span<const std::byte> times) {
    frontier_.clear();
    for (std::size_t at = 0; at < times.size(); at += Stored::kBytes) {
      frontier_.insert(Stored::read(&times[at]));
    }
    part.held.downgrade(frontier_);
    part.stopped = times.empty();
    current_ = nullptr;
  }

  Pool* pool_;
  OutputPort<T, Time>* records_;
  OutputPort<std::string, Time>* faults_;
  Capability<Time> reading_;
  std::shared_ptr<ReplayedParts> saved_;
  bool started_ = false;
  std::vector<Part> parts_;
  Part* current_ = nullptr;  // It is read up to its next frontier.
  Antichain<Time> frontier_;
};

template <class T, class Time>
Stream<T, Time> add_replay(const Scope<Time>& scope, const auto& capture, Where where) {
  OperatorBuilder<Time> builder(scope, {"Replay", where});
  auto records = builder.template output<T>();
  auto faults = builder.template output<std::string>();
  builder.build(Replayer<T, Time>(open_capture(capture, scope.index(), scope.peers()), builder,
                                  scope.worker().fabric().pool(), records.port, faults.port));
  drain_then_fail(records.stream, faults.stream, where);
  return records.stream;
}

}  // namespace millrace::detail
