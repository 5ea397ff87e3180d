#include <millrace/dataflow/dataflow.hpp>

#include <algorithm>
#include <numeric>

namespace millrace::detail {
namespace {

bool is_input(const Operator& holder, Location location) {
  return std::ranges::any_of(holder.inputs, [location](const Edge* input) {
    return input->location() == location || input->approach() == location;
  });
}

}  // namespace

void write_frontier(const TimeDomain& domain, const TimeAntichain& frontier, ShortText& text) {
  text.add("[");
  std::string_view separator;
  frontier.for_each(domain, [&](const Word* time) {
    text.add(std::exchange(separator, ", "));
    domain.write_text(time, text);
  });
  text.add("]");
}

/// The latest question that this worker has put to all, and their answers so far.
struct Diagnosis::Inquiry {
  Word number = 0;
  std::vector<Tracker::Pointstamp> causes;
  std::vector<Hold> holds;
  std::vector<bool> claimed;   // For each cause.
  std::vector<bool> answered;  // For each worker.
};

Diagnosis::Diagnosis(Dataflow& flow) : flow_(flow) {}
Diagnosis::~Diagnosis() = default;

void Diagnosis::release() { inquiry_.reset(); }

std::vector<Tracker::Pointstamp> Diagnosis::causes(std::span<const Location> targets) const {
  std::vector<Location> all(targets.empty() ? flow_.tracker().size() : 0);
  std::iota(all.begin(), all.end(), 0);
  std::erase_if(all, [this](Location location) {
    return flow_.is_hidden(location) || frontier_after(location) != location;
  });
  return flow_.tracker().causes(targets.empty() ? all : targets);
}

Location Diagnosis::frontier_after(Location location) const {
  for (const Edge* input : flow_.operator_at(location).inputs) {
    location = input->approach() == location ? input->location() : location;
  }
  return location;
}

std::optional<Hold::Kind> Diagnosis::held_here(Location location, const Word* time) const {
  const auto is_time = [&](const Word* own) {
    return flow_.tracker().domain(location).compare(own, time) == 0;
  };
  if (std::ranges::any_of(flow_.deferred(),
                          [&](const auto& own) { return own->has_paused(location, time); })) {
    return Hold::Kind::backpressure;
  }
  const Operator& holder = flow_.operator_at(location);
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

Hold Diagnosis::describe(const Tracker::Pointstamp& point, Hold::Kind kind) const {
  const Name& holder = flow_.node_at(point.location).name;
  return {kind,
          flow_.name(),
          holder.text,
          holder.where.file_name(),
          holder.where.line(),
          flow_.tracker().domain(point.location).to_string(point.time.data())};
}

void Diagnosis::for_each_cause(FunctionRef<void(const Cause&)> visit) const {
  for (Location location = 0; location < flow_.tracker().size(); ++location) {
    const TimeDomain& domain = flow_.tracker().domain(location);
    flow_.tracker().counts(location).for_each(domain, [&](const Word* time, std::int64_t count) {
      if (count > 0 && flow_.tracker().frontier(frontier_after(location)).contains(domain, time) &&
          !flow_.is_hidden(location)) {
        const Operator& holder = flow_.operator_at(location);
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
void Diagnosis::ask(std::span<const Location> targets) {
  const Word number = inquiry_ ? inquiry_->number + 1 : 0;
  inquiry_ = std::make_unique<Inquiry>(number, causes(targets));
  inquiry_->claimed.resize(inquiry_->causes.size());
  inquiry_->answered.resize(flow_.fabric().peers());
  std::vector<Word> question{number};
  for (const Tracker::Pointstamp& point : inquiry_->causes) {
    question.push_back(point.location);
    question.insert(question.end(), point.time.begin(), point.time.end());
  }
  flow_.wire.broadcast(Signal::question, std::as_bytes(std::span(question)));
  on_question(flow_.fabric().index(), question);
}

// An answer is the question's number and then, for each cause, zero or one more than its kind.
void Diagnosis::on_question(std::size_t source, std::span<const Word> question) {
  std::vector<Word> answer{question[0]};
  for (std::size_t at = 1; at < question.size();) {
    const auto location = static_cast<Location>(question[at]);
    const auto kind = held_here(location, &question[at + 1]);
    answer.push_back(kind ? 1 + static_cast<Word>(*kind) : 0);
    at += 1 + flow_.tracker().domain(location).words;
  }
  if (source == flow_.fabric().index()) {
    on_answer(source, answer);
  } else {
    flow_.wire.send(source, Signal::answer, 0, {},
                    flow_.fabric().pool().copy(std::as_bytes(std::span(answer))));
  }
}

void Diagnosis::on_answer(std::size_t source, std::span<const Word> answer) {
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

bool Diagnosis::all_answered() const {
  return !inquiry_ || std::ranges::find(inquiry_->answered, false) == inquiry_->answered.end();
}

void Diagnosis::report(Explanation& explanation) const {
  if (!inquiry_) {
    return;
  }
  std::vector<Hold> holds = inquiry_->holds;
  std::ranges::stable_sort(holds, {}, &Hold::worker);
  for (std::size_t i = 0; i < inquiry_->causes.size(); ++i) {
    const Tracker::Pointstamp& point = inquiry_->causes[i];
    const bool at_input = is_input(flow_.operator_at(point.location), point.location);
    if (!inquiry_->claimed[i]) {
      holds.push_back(describe(point, at_input ? Hold::Kind::messages : Hold::Kind::capability));
    }
  }
  explanation.holds.insert(explanation.holds.end(), holds.begin(), holds.end());
  auto& silent = explanation.silent_workers;
  for (std::size_t worker = 0; worker < flow_.fabric().peers(); ++worker) {
    if (!inquiry_->answered[worker] && std::ranges::count(silent, worker) == 0) {
      silent.push_back(worker);
    }
  }
}

}  // namespace millrace::detail
