// The publisher of a dataflow that takes checkpoints. Worker 0 has all records, and one lane.
//
// A batch gets a number, goes into the next checkpoint, and is sent once that is committed. So what
// subscribers have seen is never made again, in another form or at another time. A successor finds
// the next number in the lane. Batches stay in the checkpoints until every subscriber has released
// or acknowledged them, so a stream that is lost with the machine's memory can be made anew.
#include <millrace/shm/streams/operators.hpp>

#include "streams/group_port.hpp"
#include "streams/lane_writer.hpp"

#include <fmt/core.h>
#include <deque>

namespace millrace::detail {

using namespace streams;

namespace {

// With this much that no checkpoint has, it asks for one, and with as much unsent it takes none.
constexpr std::size_t kMostUnsavedBytes = std::size_t{8} << 20;

class Outbox final : public SavedPart {
 public:
  Outbox(Operator& owner, std::string_view stream, const Schema& schema, PublishOptions options)
      : SavedPart("unsent records"), owner_(owner), stream_(stream), options_(std::move(options)) {
    series.push_back(schema);
    spread = Spread::anywhere;
    lasts = irrevocable = true;
  }

  [[nodiscard]] bool is_full() const { return unsaved_bytes_ >= kMostUnsavedBytes; }

  void add(Epoch time, const RawBatch& batch) {
    kept_.push_back(
        {{0, time, 0},
         {owner_.dataflow.fabric().pool().copy({batch.data, batch.bytes}), batch.count}});
    unsaved_bytes_ += cost_of(kept_.back().batch.buffer);
    ++now_.batches;
  }
  void advance(const TimeAntichain& frontier) {
    now_.ended |= frontier.empty();
    now_.frontier = frontier.empty() ? now_.frontier : std::max(now_.frontier, frontier.words()[0]);
  }

  /// Sends what is committed. Returns false if the lane is full.
  bool send() {
    const std::uint64_t needed = lane->first_needed();
    for (; !kept_.empty() && first_ < needed; ++first_, kept_.pop_front()) {
      beyond_ = std::max(beyond_, time_after(kept_.front().head.time));
    }
    while (lane->next_number() < committed_.batches) {
      const auto& [head, batch, section] = kept_[lane->next_number() - first_];
      lane->advance_to(std::max(lane->frontier(), head.frontier));
      const std::span<std::byte> loan = lane->loan(batch.buffer.size(), false, {});
      if (loan.empty()) {
        return false;
      }
      std::ranges::copy(batch.buffer.bytes(), loan.data());
      lane->send(head.time, batch.count, batch.buffer.size());
      unsent_bytes_ -= std::min<std::size_t>(unsent_bytes_, cost_of(batch.buffer));
    }
    unsent_bytes_ = saved_.batches == committed_.batches ? 0 : unsent_bytes_;
    if (!lane->closed()) {
      committed_.closes ? lane->close()
                        : lane->advance_to(std::max(lane->frontier(), committed_.frontier));
    }
    return true;
  }

  /// Whether the stream's end only waits for a checkpoint.
  [[nodiscard]] bool awaits_checkpoint() const {
    return now_.ended && (!saved_.ended || (has_sent_all() && !saved_.closes));
  }

  std::optional<LaneWriter> lane;

 private:
  struct Standing {
    std::uint64_t batches = 0;
    Epoch frontier = 0;
    bool ended = false;
    // All has been sent. Subscribers may then go for good, since a successor that has to make the
    // stream anew can put the rest into it without waiting.
    bool closes = false;
  };
  struct Head {
    std::uint64_t number;
    Epoch time;
    Epoch frontier;  // Before it.
  };
  struct Kept {
    Head head;
    Sealed batch;
    std::uint64_t section = 0;
  };

  [[nodiscard]] bool has_sent_all() const { return lane && lane->next_number() == now_.batches; }

  // In order of time, so that the frontier moves with them and readers can acknowledge as they go.
  void number_new_batches() {
    const auto fresh = std::ranges::subrange(
        kept_.begin() + static_cast<std::ptrdiff_t>(saved_.batches - first_), kept_.end());
    std::ranges::stable_sort(fresh, {}, [](const Kept& own) { return own.head.time; });
    std::uint64_t number = saved_.batches;
    for (Kept& own : fresh) {
      own.head.number = number++;
      own.head.frontier = now_.ended ? own.head.time : std::min(own.head.time, now_.frontier);
    }
  }

  // The batches that one checkpoint has added share a section.
  void save(Saving& saving) override {
    number_new_batches();
    now_.closes = now_.ended && has_sent_all();
    for (auto first = kept_.begin(), end = first; first != kept_.end(); first = end) {
      std::uint64_t section = first->section;
      std::size_t records = 0;
      for (; end != kept_.end() && end->section == section; ++end) {
        records += end->batch.count;
      }
      saving.time = {};
      if (!saving.continues(section, 0, records)) {
        for (; first != end; ++first) {
          first->section = section;
          saving.time = std::as_bytes(std::span(&first->head, 1));
          saving.write(first->batch.raw());
        }
      }
    }
    for (const std::uint64_t number :
         {first_, beyond_, now_.batches, now_.frontier, std::uint64_t{now_.ended}}) {
      saving.note.add(number);
    }
    saved_ = now_;
    unsent_bytes_ += std::exchange(unsaved_bytes_, 0);
    owner_.activator.activate();
  }

  void load(const Piece& piece) override {
    if (piece.time.size() == sizeof(Head)) {
      kept_.push_back({detail::load<Head>(piece.time.data()), piece.batch});
    }
  }

  void restore(Notes& notes) override {
    if (notes.index != 0) {
      return;
    }
    ByteReader& note = notes.by_worker[0];
    first_ = note.number();
    beyond_ = note.number();
    now_ = saved_ = committed_ = {note.number(), note.number(), note.number() != 0};
    std::erase_if(kept_, [this](const Kept& own) { return own.head.number < first_; });
    if (first_ + kept_.size() != now_.batches) {
      fail_resume(owner_, "some of its batches are missing");
    }
    for (const Kept& own : kept_) {
      unsent_bytes_ += cost_of(own.batch.buffer);
    }
  }

  void begin() override {
    if (owner_.dataflow.fabric().index() != 0) {
      return;
    }
    const std::uint64_t origin = combine(lineage_of(owner_), ordinal()) | 1;
    lane.emplace(Membership(stream_, series[0], options_, 1, {origin, first_, beyond_}), 0,
                 options_);
    if (lane->next_number() < first_ || lane->next_number() > committed_.batches) {
      fail_resume(owner_,
                  fmt::format("stream \"{}\" has had {} batches, and the checkpoint has {}. "
                              "It is not the newest, or the folder was copied",
                              stream_, lane->next_number(), committed_.batches));
    }
  }

  /// Tells apart the publishers of one stream in one dataflow.
  [[nodiscard]] std::uint64_t ordinal() const {
    const auto& nodes = owner_.dataflow.graph.nodes;
    return static_cast<std::uint64_t>(std::count_if(
        nodes.begin(), nodes.begin() + owner_.node,
        [&](const GraphNode& node) { return node.name.text == nodes[owner_.node].name.text; }));
  }

  void committed(bool /*last*/) override {
    committed_ = saved_;
    owner_.activator.activate();
  }

  // Another checkpoint would let the sources send more.
  [[nodiscard]] bool defers() const override { return unsent_bytes_ >= kMostUnsavedBytes; }

  Operator& owner_;
  std::string stream_;
  PublishOptions options_;
  std::deque<Kept> kept_;
  std::uint64_t first_ = 0;  // The number of its front.
  Epoch beyond_ = 0;         // After the times of earlier ones.
  Standing now_;
  Standing saved_;
  Standing committed_;
  std::size_t unsaved_bytes_ = 0;
  std::size_t unsent_bytes_ = 0;
};

class SavedPublisher final : public Logic {
 public:
  SavedPublisher(const StreamRef& input, Operator& owner, std::shared_ptr<Outbox> outbox,
                 Timeout spin)
      : owner_(owner),
        input_(add_input(input->scope, owner)),
        outbox_(std::move(outbox)),
        spin_(spin) {
    feed(input->scope, input_, input);
    owner.waits_for_outside = true;
  }

  bool run() override {
    if (!outbox_->lane) {
      return false;
    }
    if (idler_) {
      idler_->resume();
    }
    outbox_->advance(input_.frontier());
    while (owner_.paused || !outbox_->is_full()) {
      const std::unique_ptr<Queued> next = input_.pull();
      if (!next) {
        break;
      }
      outbox_->add(next->time[0], next->batch.raw());
    }
    const bool has_room = outbox_->send();
    if (outbox_->is_full() || outbox_->awaits_checkpoint()) {
      want_checkpoint(owner_);
    }
    if (has_room) {
      if (idler_) {
        idler_->worked();
      }
      if (!owner_.dataflow.lifetime.pending_failure().empty()) {
        idler_.reset();  // Its thread could wake the worker, so no stall would ever be certain.
      }
    } else if (!owner_.paused) {
      LaneWriter& lane = *outbox_->lane;
      (idler_ ? *idler_ : idler_.emplace(owner_, lane, lane.file().header().room_futex, spin_))
          .idle();
    }
    return !outbox_->lane->closed();
  }

 private:
  Operator& owner_;
  Edge& input_;
  std::shared_ptr<Outbox> outbox_;
  Timeout spin_;
  std::optional<Idler> idler_;
};

}  // namespace

void add_saved_publisher(const StreamRef& input, std::string_view name, const Schema& schema,
                         const PublishOptions& options, Where where) {
  check_stream_name(name);
  Operator& owner = add_operator(input->scope, {"Publish " + std::string(name), where});
  const auto outbox = std::make_shared<Outbox>(owner, name, schema, options);
  add_part(owner, outbox);
  owner.logic = std::make_unique<SavedPublisher>(input, owner, outbox, options.spin);
}

}  // namespace millrace::detail
