#include <millrace/dataflow/dataflow.hpp>
#include <millrace/operators/operator_builder.hpp>

namespace millrace::detail {

BuilderCore::BuilderCore(const ScopeCore& scope, Name name)
    : scope_(scope), operator_(&add_operator(scope, std::move(name))) {
  operator_->reach = Reach::unknown;
}

BuilderCore::~BuilderCore() = default;

Operator& BuilderCore::unbuilt() const {
  static_cast<void>(scope_.building());
  if (operator_->logic) {
    fail_port(*operator_, "was built already; declare everything before build");
  }
  return *operator_;
}

Edge& BuilderCore::add_input(const StreamRef& stream, Wake wake, Merge merge) {
  Edge& edge = detail::add_input(scope_, unbuilt());
  edge.wake = wake;
  edge.merge = merge;
  feed(scope_, edge, stream);
  return edge;
}

Location BuilderCore::add_location() const { return scope_.add_location(unbuilt().node); }

StreamRef BuilderCore::add_output(OutputCore& output, std::string_view type) {
  return detail::add_output(scope_, std::unique_ptr<OutputBase>(&output), type);
}

void BuilderCore::add_state(NamedState* state, std::string_view name) {
  std::unique_ptr<NamedState> owned(state);
  std::unique_ptr<NamedState>* end = &unbuilt().states;
  for (; *end; end = &(*end)->next) {
    if ((*end)->name == name) {
      fail_port(*operator_, "has two states called \"" + std::string(name) + '"');
    }
  }
  owned->name = name;
  *end = std::move(owned);
}

void BuilderCore::connect(const Edge& from, OutputCore& to, std::unique_ptr<TimeMap> delay) {
  if (&from.consumer() != &unbuilt() || &to.owner() != operator_) {
    fail_port(*operator_, "can connect only its own ports");
  }
  while (to.paths.size() <= from.port()) {
    to.paths.push_back({nullptr, true});
  }
  to.paths[from.port()] = {delay.get(), delay != nullptr};
  delays_.push_back(std::move(delay));
}

void BuilderCore::add_initial_capability(const OutputCore& output) const {
  if (&output.owner() != &unbuilt()) {
    fail_port(*operator_, "can have capabilities only for its own outputs");
  }
  scope_.add_initial_capability(output);
}

void BuilderCore::build(Logic* logic, bool is_const) {
  std::unique_ptr<Logic> owned(logic);
  if (is_const && operator_->reach == Reach::unknown) {
    operator_->reach = Reach::named_state;
  }
  for (const Edge* input : unbuilt().inputs) {
    for (const OutputBase* output : operator_->outputs) {
      const auto& paths = static_cast<const OutputCore*>(output)->paths;
      const auto path =
          input->port() < paths.size() ? paths[input->port()] : OutputCore::Path{nullptr, true};
      if (path.exists) {
        const auto delay = std::ranges::find(delays_, path.map, &std::unique_ptr<TimeMap>::get);
        scope_.flow->add_path(input->location(), output->location(),
                              path.map != nullptr ? std::move(*delay) : nullptr);
      }
    }
  }
  operator_->logic = std::move(owned);
}

}  // namespace millrace::detail
