// Finding out who holds a frontier. The tracker knows the pointstamps but not whose they are, since
// that would cost every update; so the worker that wants to know asks the others.
#include <millrace/dataflow/worker.hpp>
#include <millrace/printable.hpp>

#include "dataflow/inquiry.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <numeric>

namespace millrace {

std::string Hold::text() const {
  const std::string when = detail::printable(time);
  const std::string who = detail::printable(fmt::format(
      "\"{}\" ({}:{}) in dataflow \"{}\"{}", operator_name, file.substr(file.rfind('/') + 1), line,
      dataflow, worker ? fmt::format(" on worker {}", *worker) : std::string()));
  switch (kind) {
    case Kind::capability:
      return fmt::format("time {} is held by a capability of {}", when, who);
    case Kind::messages:
      return fmt::format("time {} is held by messages in flight to {}", when, who);
    case Kind::backpressure:
      break;
  }
  return fmt::format("time {} is held by backpressure on {}", when, who);
}

std::string Explanation::text() const {
  constexpr std::size_t kMostLines = 24;
  std::string lines;
  for (std::size_t i = 0; i < std::min(holds.size(), kMostLines); ++i) {
    lines += holds[i].text() + '\n';
  }
  if (holds.size() > kMostLines) {
    lines += fmt::format("and {} more\n", holds.size() - kMostLines);
  }
  if (!silent_workers.empty()) {
    lines +=
        fmt::format("no answer from worker {}: busy, returned, or has not built this dataflow\n",
                    fmt::join(silent_workers, ", "));
  }
  return lines.empty() ? "nothing holds any time\n" : lines;
}

namespace detail {
namespace {

bool is_input(const Operator& holder, Location location) {
  return std::ranges::any_of(holder.inputs, [location](const Edge* input) {
    return input->location() == location || input->approach() == location;
  });
}

}  // namespace

std::vector<Tracker::Pointstamp> Dataflow::causes(std::span<const Location> targets) const {
  std::vector<Location> all(targets.empty() ? tracker_.size() : 0);
  std::iota(all.begin(), all.end(), 0);
  std::erase_if(all, [this](Location location) { return !shows_frontier(location); });
  return tracker_.causes(targets.empty() ? all : targets);
}

bool Dataflow::shows_frontier(Location location) const {
  return !is_hidden(location) && frontier_after(location) == location;
}

Location Dataflow::frontier_after(Location location) const {
  for (const Edge* input : operator_at(location).inputs) {
    location = input->approach() == location ? input->location() : location;
  }
  return location;
}

std::optional<Hold::Kind> Dataflow::held_here(Location location, const Word* time) const {
  const auto is_time = [&](const Word* own) {
    return tracker_.domain(location).compare(own, time) == 0;
  };
  if (std::ranges::any_of(deferred_,
                          [&](const auto& own) { return own->has_paused(location, time); })) {
    return Hold::Kind::backpressure;
  }
  const Operator& holder = operator_at(location);
  std::optional<Hold::Kind> kind;
  for (const auto& output : holder.outputs) {
    for (auto* link = output->capabilities(); link != nullptr; link = link->next) {
      if (output->location() == location && is_time(link->time)) {
        kind = Hold::Kind::capability;
      }
    }
  }
  for (const Edge* input : holder.inputs) {
    for (const Queued* item = input->oldest(); item != nullptr; item = item->next) {
      if (input->location() == location && is_time(item->time.data())) {
        kind = Hold::Kind::messages;
      }
    }
  }
  return kind && holder.blocked() ? Hold::Kind::backpressure : kind;
}

const Operator& Dataflow::operator_at(Location location) const {
  // An inlined operator that has paused goes by the last scheduled one before it.
  const auto after = std::ranges::upper_bound(operators_, node_of_[location], {},
                                              [](const auto& own) { return own->node; });
  return **(after == operators_.begin() ? after : std::prev(after));
}

std::optional<Location> Dataflow::first_output_of(const Operator& source) const {
  if (graph.nodes[source.node].output_types.empty()) {
    return std::nullopt;
  }
  Location first = source.location;
  while (first != 0 && node_of_[first - 1] == source.node) {
    --first;
  }
  return is_hidden(first) ? std::nullopt : std::optional(first);
}

Hold Dataflow::describe(const Tracker::Pointstamp& point, Hold::Kind kind) const {
  const Name& holder = graph.nodes[node_of_[point.location]].name;
  return {kind,
          name(),
          holder.text,
          holder.where.file_name(),
          holder.where.line(),
          tracker_.domain(point.location).to_string(point.time.data())};
}

void Dataflow::for_each_cause(FunctionRef<void(const Cause&)> visit) const {
  for (Location location = 0; location < tracker_.size(); ++location) {
    const TimeDomain& domain = tracker_.domain(location);
    tracker_.counts(location).for_each(domain, [&](const Word* time, std::int64_t count) {
      if (count > 0 && tracker_.frontier(frontier_after(location)).contains(domain, time) &&
          !is_hidden(location)) {
        const Operator& holder = operator_at(location);
        const bool at_input = is_input(holder, location);
        const auto kind = held_here(location, time);
        ShortText text;
        domain.write_text(time, text);
        visit({holder, kind.value_or(at_input ? Hold::Kind::messages : Hold::Kind::capability),
               kind.has_value(), text.view()});
      }
      return count <= 0 || !domain.total;
    });
  }
}

// A question is its number and then each cause's location and time.
void Dataflow::ask(std::span<const Location> targets) {
  const Word number = inquiry_ ? inquiry_->number + 1 : 0;
  inquiry_ = std::make_unique<Inquiry>(number, causes(targets));
  inquiry_->claimed.resize(inquiry_->causes.size());
  inquiry_->answered.resize(fabric_->peers());
  std::vector<Word> question{number};
  for (const Tracker::Pointstamp& point : inquiry_->causes) {
    question.push_back(point.location);
    question.insert(question.end(), point.time.begin(), point.time.end());
  }
  broadcast(Signal::question, std::as_bytes(std::span(question)));
  on_question(fabric_->index(), question);
}

// An answer is the question's number and then, for each cause, zero or one more than its kind.
void Dataflow::on_question(std::size_t source, std::span<const Word> question) {
  std::vector<Word> answer{question[0]};
  for (std::size_t at = 1; at < question.size();) {
    const auto location = static_cast<Location>(question[at]);
    const auto kind = held_here(location, &question[at + 1]);
    answer.push_back(kind ? 1 + static_cast<Word>(*kind) : 0);
    at += 1 + tracker_.domain(location).words;
  }
  if (source == fabric_->index()) {
    on_answer(source, answer);
  } else {
    send(source, Signal::answer, 0, {}, fabric_->pool().copy(std::as_bytes(std::span(answer))));
  }
}

void Dataflow::on_answer(std::size_t source, std::span<const Word> answer) {
  if (answer[0] != inquiry_->number) {
    return;
  }
  inquiry_->answered[source] = true;
  for (std::size_t i = 0; i < inquiry_->causes.size(); ++i) {
    if (answer[1 + i] != 0) {
      inquiry_->claimed[i] = true;
      const auto kind = static_cast<Hold::Kind>(answer[1 + i] - 1);
      inquiry_->holds.emplace_back(describe(inquiry_->causes[i], kind)).worker = source;
    }
  }
}

bool Dataflow::all_answered() const {
  return !inquiry_ || std::ranges::find(inquiry_->answered, false) == inquiry_->answered.end();
}

void Dataflow::report(Explanation& explanation) const {
  if (!inquiry_) {
    return;
  }
  std::vector<Hold> holds = inquiry_->holds;
  std::ranges::stable_sort(holds, {}, &Hold::worker);
  for (std::size_t i = 0; i < inquiry_->causes.size(); ++i) {
    const Tracker::Pointstamp& point = inquiry_->causes[i];
    const bool at_input = is_input(operator_at(point.location), point.location);
    if (!inquiry_->claimed[i]) {
      holds.push_back(describe(point, at_input ? Hold::Kind::messages : Hold::Kind::capability));
    }
  }
  explanation.holds.insert(explanation.holds.end(), holds.begin(), holds.end());
  auto& silent = explanation.silent_workers;
  for (std::size_t worker = 0; worker < fabric_->peers(); ++worker) {
    if (!inquiry_->answered[worker] && std::ranges::count(silent, worker) == 0) {
      silent.push_back(worker);
    }
  }
}

}  // namespace detail

Explanation Worker::explain(const detail::ProbeState* probe, Clock::duration patience) {
  step();
  for (detail::Dataflow* dataflow : dataflows_) {
    dataflow->refresh_counts();
  }
  step();
  std::vector<std::shared_ptr<detail::Dataflow>> asked;
  for (detail::Dataflow* dataflow : dataflows_) {
    std::vector<detail::Location> targets;
    for (std::size_t i = 0; probe != nullptr && i < probe->taps.size(); ++i) {
      if (probe->taps[i].dataflow.get() == dataflow) {
        targets.push_back(probe->taps[i].location);
      }
    }
    if (dataflow->running() && (probe == nullptr || !targets.empty())) {
      dataflow->ask(targets);
      asked.push_back(dataflow->shared_from_this());
    }
  }
  drive([&] { return std::ranges::all_of(asked, &detail::Dataflow::all_answered); },
        fabric().now() + patience);
  Explanation explanation;
  for (const auto& dataflow : asked) {
    dataflow->report(explanation);
  }
  return explanation;
}

void Worker::fail_stalled(const detail::ProbeState* probe) {
  for (detail::Dataflow* dataflow : dataflows_) {
    if (!dataflow->doom().empty()) {
      dataflow->enter([&] { detail::fail(dataflow->doom()); });
    }
  }
  const std::exception_ptr earlier = peer_failure_;
  std::string text = explain(probe, kPatience).text();
  // A peer that had its answers sooner has ended the dataflow, and only its report is whole.
  if (peer_failure_ && peer_failure_ != earlier) {
    std::rethrow_exception(std::exchange(peer_failure_, nullptr));
  }
  text.pop_back();
  detail::fail(
      "this wait can never end: every worker is asleep, nothing is in flight, and no timer or "
      "other thread can wake one. Advance or close the input, or drop the capability, named "
      "here:\n" +
      text);
}

}  // namespace millrace
