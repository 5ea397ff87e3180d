#include "numa_bench/measure/buffers.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cmath>
#include <fstream>

#include <millrace/error.hpp>

#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

// The mapping is its own entry there, since its neighbours have not asked for huge pages.
double huge_page_percent_of(std::span<const std::byte> mapping) {
  const std::string heading =
      fmt::format("{:08x}-", reinterpret_cast<std::uintptr_t>(mapping.data()));
  std::ifstream maps("/proc/self/smaps");
  bool inside = false;
  for (std::string line; std::getline(maps, line);) {
    inside |= line.starts_with(heading);
    if (!inside || !line.starts_with("AnonHugePages:")) continue;
    const double bytes = 1024 * std::strtod(&line[line.find(':') + 1], nullptr);
    return std::min(100 * bytes / static_cast<double>(mapping.size()), 100.0);
  }
  return -1;
}

// Up to 16 cores of each node. They are quick, and they place the pages where binding is denied.
std::vector<int> cpus_to_touch(const Topology& topology, const std::vector<int>& nodes) {
  std::vector<int> cpus;
  std::map<int, int> taken;
  for (const Cpu& cpu : topology.cpus()) {
    if (cpu.sibling == 0 && std::ranges::count(nodes, cpu.memory_node) > 0 &&
        ++taken[cpu.memory_node] <= 16) {
      cpus.push_back(cpu.id);
    }
  }
  if (cpus.empty()) cpus.push_back(topology.cpus()[0].id);
  return cpus;
}

void place_pages(const Topology& topology, const std::vector<int>& nodes,
                 std::span<std::byte> pages) {
  if (nodes.size() > 1) {
    detail::interleave_memory(topology, pages.data(), pages.size(), nodes);
    return;
  }
  try {
    // A mere preference would go to another node rather than drop this one's cached files.
    bind_memory(topology, {.strict = true}, pages.data(), pages.size(), {.node = nodes[0]});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): each row says where the pages are.
  }
}

}  // namespace

NodeMemory::NodeMemory(const Topology& topology, const std::vector<int>& nodes, std::size_t bytes)
    : meant_for_(nodes) {
  // Whole huge pages, and at least one for each node.
  const std::size_t count = std::max((bytes + huge_page_bytes - 1) / huge_page_bytes, nodes.size());
  const std::size_t mapped = (count + 2) * huge_page_bytes;
  void* start = ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) detail::fail_errno("cannot map " + size_text(bytes));
  mapping_.reset(start, [mapped](void* all) { ::munmap(all, mapped); });
  const std::span pages(static_cast<std::byte*>(start) + huge_page_bytes -
                            reinterpret_cast<std::uintptr_t>(start) % huge_page_bytes,
                        count * huge_page_bytes);
  bytes_ = pages.first(bytes);
  ::madvise(pages.data(), pages.size(), MADV_HUGEPAGE);
  place_pages(topology, nodes, pages);

  const std::vector<int> cpus = cpus_to_touch(topology, nodes);
  std::vector<std::vector<int>> holders(cpus.size());
  run_pinned(topology, cpus, [&](std::size_t i) {
    const std::size_t begin = count * i / cpus.size();
    const std::size_t end = count * (i + 1) / cpus.size();
    const std::span own = pages.subspan(begin * huge_page_bytes, (end - begin) * huge_page_bytes);
    run_loop(operation_named("write"), own, 0);
    if (!own.empty()) holders[i] = nodes_holding(topology, own.data(), own.size());
  });
  std::set<int> found;
  for (const std::vector<int>& own : holders) found.insert(own.begin(), own.end());
  found_on_.assign(found.begin(), found.end());
  huge_page_percent_ = huge_page_percent_of(pages);
}

Sweep::Sweep(const Operation& operation, std::span<std::byte> all, std::size_t part,
             std::size_t parts, double start)
    : operation_(&operation) {
  const std::size_t blocks = all.size() / parts / operation.arrays / block_bytes;
  if (blocks == 0)
    detail::fail(fmt::format("the buffer is too small for {} threads; raise --size", parts));
  first_array_ = all.subspan(part * operation.arrays * blocks * block_bytes, blocks * block_bytes);
  offset_ = static_cast<std::size_t>(start * static_cast<double>(blocks)) % blocks * block_bytes;
}

std::size_t Sweep::advance(std::size_t bytes) {
  std::size_t done = 0;
  while (done < bytes) {
    const std::span piece =
        first_array_.subspan(offset_, std::min(bytes, first_array_.size() - offset_));
    run_loop(*operation_, piece, first_array_.size());
    done += piece.size();
    offset_ += piece.size();
    if (offset_ == first_array_.size()) offset_ = 0;
  }
  return done * operation_->counted;
}

double next_cold_start() {
  static double start = 0;
  return start = std::fmod(start + 0.382, 1);
}

Samples sample_chase(const void*& link, double sample_s) {
  constexpr std::size_t steps = 2048;
  return sample_rates(sample_s,
                      [&] {
                        link = chase(link, steps);
                        return steps;
                      })
      .as_ns();
}

Row placed_row(const std::vector<Party>& parties, bool pinned) {
  std::vector<int> cpus;
  std::set<int> found;
  std::set<int> wanted;
  bool each_in_place = true;
  Row row{.huge_page_percent = 100};
  for (const auto& [memory, own] : parties) {
    cpus.insert(cpus.end(), own.begin(), own.end());
    found.insert(memory->found_on().begin(), memory->found_on().end());
    wanted.insert(memory->meant_for().begin(), memory->meant_for().end());
    each_in_place &= memory->found_on() == memory->meant_for();
    row.huge_page_percent = std::min(row.huge_page_percent, memory->huge_page_percent());
  }
  row.placement =
      evidence_of(cpus, pinned, {found.begin(), found.end()}, {wanted.begin(), wanted.end()});
  if (row.placement.verified && !each_in_place) {
    row.placement = {false, row.placement.text + ", but some on the wrong one"};
  }
  return row;
}

Row measure_bandwidth(const Topology& topology, const std::vector<Party>& parties,
                      const Operation& operation, double sample_s) {
  const double start = next_cold_start();
  std::vector<int> cpus;
  std::vector<Sweep> sweeps;
  for (const auto& [memory, own] : parties) {
    for (std::size_t i = 0; i < own.size(); ++i) {
      cpus.push_back(own[i]);
      sweeps.emplace_back(operation, memory->bytes(), i, own.size(), start);
    }
  }
  std::vector<Samples> rates(cpus.size());
  const bool pinned = run_pinned(topology, cpus, [&](std::size_t i) {
    Sweep sweep = sweeps[i];  // Its neighbours in the vector share a cache line with it.
    rates[i] = sample_rates(sample_s, [&] { return sweep.advance(); });
  });
  Row row = placed_row(parties, pinned);
  row.unit = "GB/s";
  row.figure = judge(total_of(rates).times(1e-9));
  return row;
}

}  // namespace millrace::cli::numa_bench
