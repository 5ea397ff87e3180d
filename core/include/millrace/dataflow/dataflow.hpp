// One worker's copy of a dataflow, without its types: the graph, the tracker, and the tasklet that
// runs the operators and trades progress with the other copies. It belongs to its worker's thread.
#pragma once

#include <millrace/containers/flag_guard.hpp>
#include <millrace/dataflow/events.hpp>
#include <millrace/dataflow/explanation.hpp>
#include <millrace/dataflow/operator.hpp>
#include <millrace/fabric/tally.hpp>
#include <millrace/progress/change_batch.hpp>
#include <millrace/progress/withheld.hpp>

namespace millrace {

class Worker;

namespace detail {

/// What a probe and the dataflows that it watches share. It outlives them.
struct ProbeState {
  struct Tap {
    std::shared_ptr<Dataflow> dataflow;
    Location location;
    TimeAntichain frontier;
  };

  const TimeDomain* domain;
  std::vector<Tap> taps;
  TimeAntichain frontier;  // Of all taps together.
};

/// What a message of a dataflow's channel is; the rest of its tag is an edge for data and credit,
/// and otherwise the graph's fingerprint.
enum class Signal : std::uint8_t { data, credit, progress, hello, graph, cancel, question, answer };
inline constexpr unsigned kSignalBits = 3;

/// As in "[(2, 1), (3, 0)]".
void write_frontier(const TimeDomain& domain, const TimeAntichain& frontier, ShortText& text);

class BlockingListener {
 public:
  /// The operator has one reason more, or one less, to wait for credit.
  virtual void blocking_changed(const Operator& blocked, int change) = 0;

 protected:
  ~BlockingListener() = default;
};

class Dataflow final : public std::enable_shared_from_this<Dataflow>, private Tally::Listener {
 public:
  enum class State : std::uint8_t { building, running, finished, cancelled, failed };

  Dataflow(Worker& worker, const Name& name, const TimeDomain& domain);
  ~Dataflow();

  [[nodiscard]] Worker& worker() const { return *worker_; }
  [[nodiscard]] Fabric& fabric() const { return *fabric_; }
  [[nodiscard]] const Tuning& tuning() const { return fabric_->shortcuts().tuning; }
  [[nodiscard]] const std::string& name() const { return graph.scopes[0].name; }
  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] bool running() const { return state_ == State::running; }
  [[nodiscard]] const Tracker& tracker() const { return tracker_; }
  [[nodiscard]] const Vec<std::unique_ptr<Operator>>& operators() const { return operators_; }
  [[nodiscard]] const Vec<std::unique_ptr<Edge>>& edges() const { return edges_; }
  /// Of the graph. Nothing is read from a worker that has another.
  [[nodiscard]] std::uint32_t fingerprint() const { return fingerprint_; }
  /// How often it was scheduled.
  [[nodiscard]] std::uint64_t runs() const { return runs_; }
  /// How often its changes were published.
  [[nodiscard]] std::uint64_t harvests() const { return harvests_; }

  // Building.
  void start();
  Location add_location(const TimeDomain& domain, std::uint32_t depth, NodeId node);
  void add_path(Location from, Location to, std::unique_ptr<TimeMap> map = nullptr) {
    tracker_.add_edge(from, to, std::move(map));
  }
  Operator& add_operator(NodeId node);
  Edge& add_edge(Operator& consumer, Location location);
  /// Every worker assumes that each of them holds one at the minimum time; nobody announces it.
  void add_initial_capability(Location location) { initial_.push_back(location); }
  /// A location that leads nowhere. While it has a count, the entries of that loop are closed.
  Location add_crowding(Edge& back_edge);
  /// Keeps the locations from `first` on out of explanations. Their times are none of the user's.
  void hide_locations(Location first);
  [[nodiscard]] bool is_hidden(Location location) const {
    return location < hidden_.size() && hidden_[location];
  }
  void add_probe(const std::shared_ptr<ProbeState>& probe, Location location);
  void seal();

  // Running.
  void update(Location location, const Word* time, std::int32_t delta) {
    if (state_ <= State::running) {
      if (tracker_.domain(location).scalar) [[likely]] {
        changes_.update_scalar(location, *time, delta);
      } else {
        changes_.update_general(location, time, delta);
      }
      request_run();
    }
  }
  void flush_later(Flushable& holder) {
    if (holder.next_ == &holder) {
      holder.next_ = nullptr;
      (first_unflushed_ == nullptr ? first_unflushed_ : last_unflushed_->next_) = &holder;
      last_unflushed_ = &holder;
      request_run();
    }
  }
  void count_later(Edge& edge) {
    uncounted_.push_back(&edge);
    request_run();
  }
  void flush_outputs() {
    // Flushing one may fill another, further along the push path.
    while (Flushable* holder = first_unflushed_) {
      first_unflushed_ = holder->next_;
      holder->next_ = holder;
      holder->flush();
    }
  }
  /// Resumes `holder` in each of its runs, until that is through.
  void defer(std::shared_ptr<Deferred> holder);
  /// Records are held back. It runs again when counts change, and at `deadline` at the latest.
  void hold_back_until(Clock::time_point deadline);
  void run_again() { activator_.activate(); }
  [[nodiscard]] Header header(Signal signal, std::uint32_t rest) const {
    return {channel_, rest << kSignalBits | static_cast<std::uint32_t>(signal)};
  }
  void send(std::size_t to, Signal signal, std::uint32_t edge, std::span<const Word> note,
            Buffer body) {
    fabric_->send(to, header(signal, edge), std::as_bytes(note), std::move(body));
  }
  /// A large group's tracker hears only what moves frontiers. This brings it the rest, once.
  void refresh_counts();
  /// The same, and this worker's changes are then all announced.
  void track_exactly();
  /// Queues what has arrived for this dataflow, and runs no user code.
  void poll();
  /// Runs user code from outside an activation. If that throws, the dataflow fails.
  template <class Code>
  void enter(Code&& code) {
    const FlagGuard guard(entered_);
    try {
      code();
    } catch (...) {
      fail_with_current_exception();
      throw;
    }
  }
  /// Whether user code of this dataflow is on the stack.
  [[nodiscard]] bool entered() const { return entered_; }

  // Ending.
  void close_inputs();
  /// Stops it on all workers. With a `failure`, their waits on it throw.
  void cancel(std::string_view failure = {});
  /// Notes that an operator will fail it once other work is done. From now on a stall is reported
  /// as `failure`, and `watcher` is activated whenever any frontier may have moved.
  void doom(const std::string& failure, const Activator& watcher);
  [[nodiscard]] const std::string& doom() const { return doom_; }
  /// Throws if it has failed, and also if it was cancelled when that is `unexpected`.
  void throw_if_stopped(bool unexpected) const;

  /// Asks all workers what holds the frontiers of `targets`, or of everything if there are none.
  void ask(std::span<const Location> targets);
  [[nodiscard]] bool all_answered() const;
  void report(Explanation& explanation) const;

  /// A cause of a frontier, as one worker sees it without asking the others.
  struct Cause {
    const Operator& holder;
    Hold::Kind kind;
    bool here;  // This worker has it. Otherwise another has, or it is on its way.
    std::string_view time;
  };
  /// The first location of an operator that has no input of the user's, unless it has none.
  [[nodiscard]] std::optional<Location> first_output_of(const Operator& source) const;
  /// It allocates nothing.
  void for_each_cause(FunctionRef<void(const Cause&)> visit) const;

  [[nodiscard]] bool observed() const { return vitals_->observed != 0; }
  void emit(Event event, const Operator* about = nullptr) const;

  Graph graph;
  /// Hears from the operators that have `reports_blocking`.
  std::weak_ptr<BlockingListener> blocking_listener;
  /// That of the batches which are queued now.
  std::uint32_t origin = 0;

 private:
  class Runner;
  struct Inquiry;

  /// A watcher is an edge's number, or a bit and a place in `probe_watchers_` or `crowdings_`.
  static constexpr std::uint32_t kProbeBit = std::uint32_t{1} << 31;
  static constexpr std::uint32_t kCrowdingBit = std::uint32_t{1} << 30;

  struct Crowding {
    Location location;
    Edge* back_edge;
  };

  struct ProbeWatcher {
    std::shared_ptr<ProbeState> probe;  // A cycle, until `tear_down`.
    std::size_t tap;
    std::uint32_t next;  // Another watcher of the same location.
  };

  void request_run() {
    if (!run_assured_) {
      run_assured_ = true;
      activator_.activate();
    }
  }
  void fail_with_current_exception();
  bool schedule(Activations& activations);
  void resume_deferred();
  void set_holding_back(bool holding);
  void propagate();
  void frontier_moved(std::uint32_t watcher);
  void probe_moved(const ProbeWatcher& watcher);
  void crowding_moved(const Crowding& crowding);
  [[nodiscard]] bool is_crowding(Location location) const;
  void wire_back_edges();

  void assume_initial(std::int64_t delta);
  void join_peers();
  void index_edges();
  [[nodiscard]] bool is_approach(Location location) const;
  std::span<const Word> harvest();
  void publish();
  void add_to_tally(std::span<const Word> changes);
  void send_to_each(std::span<const Word> changes, std::uint64_t behind);
  void counts_changed(std::span<const Word> changes) override;
  void counts_reset() override;
  void awaits_others(bool awaits) override;
  void set_differs() override;

  void broadcast(Signal signal, std::span<const std::byte> body);
  void receive(const Header& header, Message& message, bool may_run);
  void receive_rare(const Header& header, Message& message);
  void on_graph(std::size_t source, std::string_view theirs);
  void on_question(std::size_t source, std::span<const Word> question);
  void on_answer(std::size_t source, std::span<const Word> answer);
  [[nodiscard]] std::vector<Tracker::Pointstamp> causes(std::span<const Location> targets) const;
  [[nodiscard]] std::optional<Hold::Kind> held_here(Location location, const Word* time) const;
  [[nodiscard]] bool shows_frontier(Location location) const;
  /// The edge's location for its approach, and otherwise the same.
  [[nodiscard]] Location frontier_after(Location location) const;
  [[nodiscard]] const Operator& operator_at(Location location) const;
  [[nodiscard]] Hold describe(const Tracker::Pointstamp& point, Hold::Kind kind) const;
  void stop(State state);
  void tear_down();
  void announce_start();
  void announce_end();
  void announce_probe(Location location) const;

  Worker* worker_;
  Fabric* fabric_;
  Vitals* vitals_;
  std::uint32_t channel_;
  std::uint32_t tasklet_ = 0;
  Activator activator_;
  State state_ = State::building;
  bool run_assured_ = false;  // `schedule` was asked for or is on the stack, and will harvest.
  bool entered_ = false;
  bool announced_ = false;
  std::string failure_;
  bool failed_here_ = false;
  std::string doom_;
  Vec<Activator> doom_watchers_;

  Tracker tracker_;
  ChangeBatch changes_;
  Vec<NodeId> node_of_;  // For each location.
  Vec<Location> initial_;
  Vec<bool> hidden_;
  Vec<std::unique_ptr<Edge>> edges_;
  Vec<std::unique_ptr<Operator>> operators_;
  std::size_t unfinished_operators_ = 0;
  Vec<ProbeWatcher> probe_watchers_;
  Flushable* first_unflushed_ = nullptr;
  Flushable* last_unflushed_ = nullptr;
  Vec<Edge*> uncounted_;
  Vec<Crowding> crowdings_;
  Vec<std::shared_ptr<Deferred>> deferred_;
  Vec<std::shared_ptr<Deferred>> resuming_;
  Clock::time_point alarm_;
  std::uint64_t runs_ = 0;
  std::uint64_t harvests_ = 0;
  bool holds_back_ = false;  // In this run.
  bool held_back_ = false;   // As the worker knows it.
  bool counts_moved_ = false;

  Tally* tally_;
  std::unique_ptr<Withheld> withheld_;  // Once it has had many open times.
  Vec<const Edge*> edge_at_;            // By location, with either of these.
  Vec<Tally::Change> for_tally_;
  bool exact_ = false;
  Vec<ChangeBatch> unsent_;  // By worker, once one has been behind.
  bool owes_changes_ = false;

  std::uint32_t fingerprint_ = 0;
  std::size_t unbuilt_peers_ = 0;  // With a tally, one for any number.
  bool described_ = false;

  std::unique_ptr<Inquiry> inquiry_;
};

}  // namespace detail
}  // namespace millrace
