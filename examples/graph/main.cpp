// Graph algorithms over edge lists, with the output of LDBC Graphalytics.
#include "algorithms.hpp"

#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <cstring>

namespace graph {
namespace {

constexpr const char* kUsage =
    R"(usage: graph {bfs,wcc,sssp,pagerank} [runtime flags] [--undirected] [--source V]
             [--iterations N] [--vertices FILE] EDGES

Prints each vertex and its value, sorted by vertex.

  bfs                    the number of edges from the source, or 9223372036854775807
  wcc                    the least vertex of its weakly connected component
  sssp                   the least sum of weights from the source, or Infinity
  pagerank               its rank, with a damping factor of 0.85

Each line of EDGES (- is standard input) has two vertices and an optional weight,
separated by spaces, tabs, commas or semicolons. Matrix Market, DIMACS, KONECT
and SNAP files are read as their headers say.

  --undirected           every edge also leads back
  --source V             where bfs and sssp start (default: the least vertex)
  --iterations N         for pagerank (default: 20)
  --vertices FILE        more vertices, one on each line: those without any edge
)";

struct Options {
  std::string algorithm;
  std::string edges;
  std::vector<std::string> vertices;
  bool undirected = false;
  std::optional<Vertex> source;
  std::uint32_t iterations = 0;
};

Options read_options(const mr::Config& config) {
  Options options{.undirected = config.flags.contains("--undirected"),
                  .source = config.number("--source"),
                  .iterations = static_cast<std::uint32_t>(
                      config.number("--iterations", 0, 1'000'000).value_or(20))};
  if (config.flags.contains("--vertices")) {
    options.vertices = {config.flags.at("--vertices")};
  }
  const std::vector<std::string>& plain = config.arguments;
  constexpr std::array kAlgorithms{"bfs", "wcc", "sssp", "pagerank"};
  if (!plain.empty() && std::ranges::count(kAlgorithms, plain[0]) == 0) {
    throw mr::UsageError("unknown algorithm '" + plain[0] + "': choose bfs, wcc, sssp or pagerank");
  }
  if (plain.size() != 2) {
    throw mr::UsageError("name one algorithm and one file of edges: see --help");
  }
  options.algorithm = plain[0];
  options.edges = plain[1];
  if (options.edges == "-" && options.vertices == std::vector{options.edges}) {
    throw mr::UsageError("the edges and the vertices cannot both come from standard input");
  }
  return options;
}

/// The source with the value zero, on the worker that has it.
template <class Value>
std::vector<Labelled<Value>> source_seed(mr::Worker& worker, const Shard& shard,
                                         std::optional<Vertex> source) {
  if (source && mr::hash(*source) % worker.peers() == worker.index() && !shard.has(*source)) {
    throw mr::Error("the source " + std::to_string(*source) + " is not a vertex of the graph");
  }
  if (!source) {
    mr::Sequencer<Vertex> candidates(worker);
    candidates.send(shard.size() == 0 ? UINT64_MAX : std::ranges::min(shard.vertices()));
    source = UINT64_MAX;
    for (std::size_t peer = 0; peer < worker.peers(); ++peer) {
      source = std::min(*source, candidates.receive());
    }
  }
  return std::vector<Labelled<Value>>(shard.has(*source) ? 1 : 0, {*source, 0});
}

/// Loads the graph, runs `algorithm(worker, shard)` on all workers, and sorts what they found.
template <class Value>
std::vector<Labelled<Value>> solve(
    const mr::Config& config, const GraphFiles& files,
    mr::FunctionRef<std::vector<Value>(mr::Worker&, const Shard&)> algorithm) {
  std::vector<Labelled<Value>> all;
  for (const auto& part : mr::execute(config, [&](mr::Worker& worker) {
         const Shard shard(worker, files);
         return shard.label(algorithm(worker, shard));
       })) {
    all.insert(all.end(), part.begin(), part.end());
  }
  std::ranges::sort(all, {}, &Labelled<Value>::vertex);
  return all;
}

void print(const std::vector<Labelled<std::uint64_t>>& results) {
  for (const auto& [vertex, value] : results) {
    std::printf("%" PRIu64 " %" PRIu64 "\n", vertex, value);
  }
}

void print(const std::vector<Labelled<double>>& results) {
  for (const auto& [vertex, value] : results) {
    if (std::isinf(value)) {
      std::printf("%" PRIu64 " Infinity\n", vertex);
    } else {
      std::printf("%" PRIu64 " %.15e\n", vertex, value);
    }
  }
}

void run(const mr::Config& config, const Options& options) {
  const GraphFiles files{options.edges == "-" ? "standard input" : options.edges,
                         mr::TextFiles({options.edges}), mr::TextFiles(options.vertices),
                         options.undirected || options.algorithm == "wcc",
                         options.algorithm == "sssp"};
  if (options.algorithm == "bfs") {
    print(solve<std::uint64_t>(config, files, [&](mr::Worker& worker, const Shard& shard) {
      return spread_least<std::uint64_t>(
          worker, shard, source_seed<std::uint64_t>(worker, shard, options.source), INT64_MAX,
          [](std::uint64_t depth, double) { return depth + 1; });
    }));
  } else if (options.algorithm == "sssp") {
    print(solve<double>(config, files, [&](mr::Worker& worker, const Shard& shard) {
      return spread_least<double>(worker, shard, source_seed<double>(worker, shard, options.source),
                                  HUGE_VAL, [](double sum, double weight) { return sum + weight; });
    }));
  } else if (options.algorithm == "pagerank") {
    print(solve<double>(config, files, [&](mr::Worker& worker, const Shard& shard) {
      return pagerank(worker, shard, options.iterations);
    }));
  } else {
    auto results = solve<std::uint64_t>(config, files, [](mr::Worker& worker, const Shard& shard) {
      return components(worker, shard);
    });
    boost::unordered_flat_map<std::uint64_t, std::size_t> least;  // The first is the least.
    for (auto& [vertex, label] : results) {
      label = least.try_emplace(label, vertex).first->second;
    }
    print(results);
  }
}

}  // namespace
}  // namespace graph

int main(int argc, char** argv) try {
  const auto config = millrace::Config::from_args(argc, argv, graph::kUsage);
  graph::run(config, graph::read_options(config));
  if (std::ferror(stdout) != 0 || std::fclose(stdout) != 0) {
    throw millrace::Error(std::string("cannot write the output: ") + std::strerror(errno));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "graph: %s\n", error.what());
  return dynamic_cast<const millrace::UsageError*>(&error) != nullptr ? 2 : 1;
}
