#include <millrace/state/saving.hpp>

namespace millrace::detail {

std::uint32_t tag_of_output(const OutputBase* output) {
  if (output == nullptr) {
    return 0;
  }
  const auto& outputs = output->owner().outputs;
  return static_cast<std::uint32_t>(std::ranges::find(outputs, output) - outputs.begin()) + 1;
}

OutputBase* output_of_tag(const Operator& owner, std::uint32_t tag) {
  if (tag > owner.outputs.size()) {
    fail_resume(owner, "it has lost an output");
  }
  return tag != 0 ? owner.outputs[tag - 1] : nullptr;
}

void add_part(Operator& owner, SavedPart* part, const PartTerms& terms, std::string_view time,
              std::span<Schema (*const)()> series) {
  std::shared_ptr<SavedPart> owned(part);
  part->name = terms.name;
  part->settings = (terms.settings.empty() ? "" : terms.settings + ", ") + "times of ";
  part->settings += time;
  part->spread = terms.spread;
  for (const auto make : series) {
    part->series.push_back(make());
  }
  add_part(owner, std::move(owned));
}

}  // namespace millrace::detail
