#include "checkpoint/identity.hpp"

#include <millrace/dataflow/dataflow.hpp>

#include <fmt/format.h>

namespace millrace::detail {
namespace {

std::vector<std::string> describe_graph(const Graph& graph) {
  std::vector<std::size_t> numbers;  // From 1, among those that are not incidental.
  std::size_t count = 0;
  for (const GraphNode& node : graph.nodes) {
    numbers.push_back(node.incidental ? 0 : ++count);
  }
  std::vector<std::string> lines;
  for (const GraphNode& node : graph.nodes) {
    std::vector<std::size_t> inputs;
    for (NodeId input : node.inputs) {
      while (graph.nodes[input].incidental && !graph.nodes[input].inputs.empty()) {
        input = graph.nodes[input].inputs[0];
      }
      inputs.push_back(numbers[input]);
    }
    if (!node.incidental) {
      lines.push_back(fmt::format("\"{}\" reading [{}]", node.name.text, fmt::join(inputs, ", ")));
    }
  }
  return lines;
}

std::string describe_part(const Manifest::Part& part) {
  std::string text = fmt::format("the state \"{}\" of \"{}\"", part.name, part.owner);
  for (std::size_t i = 0; i < part.series.size(); ++i) {
    text += fmt::format("{} {}", i == 0 ? " with records of" : " and", part.series[i].first);
  }
  return part.settings.empty() ? text : fmt::format("{} ({})", text, part.settings);
}

Schema schema_from(const std::pair<std::string, std::string>& series) {
  Schema schema = Schema::parse(series.first);
  schema.read_names(series.second);
  return schema;
}

}  // namespace

void check_all_is_saved(const Dataflow& flow, std::span<const OwnedPart> parts) {
  for (const auto& own : flow.operators()) {
    const bool has_place = std::ranges::any_of(parts, [&](const OwnedPart& part) {
      return part.node == own->node && part.part->lasts && !part.part->name.empty();
    });
    if (own->inputs.empty() && !has_place && !flow.graph.nodes[own->node].incidental) {
      refuse_checkpoints(*own, "this source cannot be told where to go on from. Use an Input");
    }
    if (own->reach == Reach::unknown) {
      refuse_checkpoints(*own,
                         "its logic is mutable, so it may keep state that has no name. Make it "
                         "const, and declare what it keeps with OperatorBuilder::state");
    }
  }
}

Manifest identify(const Dataflow& flow, std::span<const OwnedPart> parts) {
  Manifest manifest{.dataflow = flow.name(), .graph = describe_graph(flow.graph)};
  for (const auto& [owner, node, part] : parts) {
    Manifest::Part& own = manifest.parts.emplace_back(Manifest::Part{
        flow.graph.nodes[node].name.text, part->name, part->settings, {}, part->spread});
    for (const Schema& schema : part->series) {
      own.series.emplace_back(schema.text(), schema.names());
    }
  }
  return manifest;
}

void check_same_dataflow(const Manifest& saved, const Manifest& own, const std::string& folder,
                         const Fabric& fabric) {
  const auto compare = [&](std::string_view what, std::string_view was, std::string_view is) {
    if (was != is) {
      fail(
          fmt::format("the checkpoint in {} is of another dataflow: {}it has {}, and this program "
                      "has {}. Run the program that wrote it, or choose another folder",
                      folder, what, was, is));
    }
  };
  compare("", fmt::format("the name \"{}\"", saved.dataflow),
          fmt::format("the name \"{}\"", own.dataflow));
  for (std::size_t i = 0; i < std::max(saved.graph.size(), own.graph.size()); ++i) {
    const auto line = [i](const Manifest& of) {
      return i < of.graph.size() ? of.graph[i] : "none";
    };
    compare(fmt::format("as operator {} ", i + 1), line(saved), line(own));
  }
  for (std::size_t i = 0; i < std::max(saved.parts.size(), own.parts.size()); ++i) {
    const auto line = [i](const Manifest& of) {
      return i < of.parts.size() ? describe_part(of.parts[i]) : "no more state";
    };
    compare("", line(saved), line(own));
    const Manifest::Part& part = own.parts[i];
    const auto has_records = [i](const Manifest::Worker& worker) {
      return worker.shares[i].records != 0;
    };
    if ((part.spread == Spread::same_worker || saved.parts[i].spread == Spread::same_worker) &&
        saved.workers.size() != fabric.peers() && std::ranges::any_of(saved.workers, has_records)) {
      fail(
          fmt::format("the state \"{}\" of \"{}\" belongs to its worker, so the checkpoint in {} "
                      "needs --workers {}. One from OperatorBuilder::state_by_key can move",
                      part.name, part.owner, folder, saved.workers.size()));
    }
    for (std::size_t j = 0; fabric.index() == 0 && j < part.series.size(); ++j) {
      warn_of_swapped_fields(fmt::format("the saved state \"{}\" of \"{}\"", part.name, part.owner),
                             schema_from(saved.parts[i].series[j]), schema_from(part.series[j]));
    }
  }
}

}  // namespace millrace::detail
