// What the tests run under mpirun: `mpi_checks [runtime flags] CHECK`.
#include <millrace/millrace.hpp>
#include <millrace/mpi.hpp>
#include <millrace/numa/binding.hpp>

#include "support/conformance.hpp"

#include <mpi.h>
#include <unistd.h>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <map>

namespace {
std::atomic<std::uint64_t> sends;
}

// MPI's profiling interface.
// NOLINTNEXTLINE(readability-identifier-naming)
int MPI_Isend(const void* data, int count, MPI_Datatype type, int to, int tag,
              MPI_Comm communicator, MPI_Request* request) {
  ++sends;
  return PMPI_Isend(data, count, type, to, tag, communicator, request);
}

namespace {
using namespace conformance;

void conform(const mr::Config& config) {
  for (const Check& check : kChecks) {
    mr::execute(config, check.run);
  }
  std::printf("%zu checks passed\n", kChecks.size());
}

// The last worker reads nothing until worker 0, which says so through a file, has been held back.
void congest(const mr::Config& config) {
  mr::execute(config, [](mr::Fabric& fabric) {
    const std::uint32_t channel = fabric.open_channel();
    if (fabric.index() == 0) {
      for (int sent = 0; !fabric.congested(); ++sent) {
        require(sent < 10'000, "broadcasts pile up without bound");
        fabric.broadcast({channel, 0}, {});
        fabric.flush();
      }
      std::fclose(std::fopen("congested", "w"));
      while (fabric.congested()) {
        fabric.wait();
      }
    } else {
      while (::access("congested", F_OK) != 0) {
        ::usleep(1000);
      }
    }
  });
  std::puts("held back and released");
}

void show_seats(const mr::Config& config) {
  const auto topology = mr::Topology::local();
  const auto allowed = mr::allowed_cpus(topology);
  const std::size_t own_rank = mr::mpi::rank();
  const auto seats = mr::execute(config, [&](mr::Worker& worker) {
    require(worker.site().process == own_rank, "a worker is not on its rank");
    require(std::ranges::includes(allowed, mr::allowed_cpus(topology)),
            "a worker may leave its rank's CPUs");
    return std::pair(worker.site().process, worker.site().cpu.value_or(~0U));
  });
  std::map<unsigned, std::size_t> rank_on;
  for (const auto& [rank, cpu] : seats) {
    std::printf("%zu ", rank);
    require(cpu == ~0U || rank_on.try_emplace(cpu, rank).first->second == rank,
            "two ranks pinned workers to one CPU");
  }
}

void show_seats_on_one_core(const mr::Config& config) {
  const auto topology = mr::Topology::local();
  require(topology.cpus().front().core == topology.cpus().back().core, "the rank is not bound");
  show_seats(config);
}

/// The last worker calls `mishap` while records are in flight.
void exchange_until(const mr::Config& config, void (*mishap)()) {
  mr::execute(config, [&](mr::Worker& worker) {
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("endless", [&](mr::Scope<>& scope) {
      scope.from(input).exchange([](U64 n) { return n; }).probe(probe);
    });
    for (U64 epoch = 1;; ++epoch) {
      for (U64 n = 0; n < 20'000; ++n) {
        input.send(n);
      }
      if (epoch == 3 && worker.index() + 1 == worker.peers()) {
        std::fputs("now for the mishap\n", stderr);
        mishap();
        worker.run_until(probe, epoch);
      }
      input.advance_to(epoch);
      worker.run_until(probe, epoch);
    }
  });
}

void recover(const mr::Config& config) {
  try {
    exchange_until(config, [] { throw std::runtime_error("out of cheese"); });
  } catch (const mr::WorkerError& error) {
    const auto indices = mr::execute(config, [](mr::Worker& worker) { return worker.index(); });
    std::printf("%s; then %zu results\n", error.what(), indices.size());
  }
}

// Each worker moves its input on in each epoch, and no record is sent.
void count_sends(const mr::Config& config) {
  constexpr U64 kEpochs = 200;
  mr::execute(config, [&](mr::Worker& worker) {
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow =
        worker.dataflow("epochs", [&](mr::Scope<>& scope) { scope.from(input).probe(probe); });
    for (U64 epoch = 1; epoch <= kEpochs; ++epoch) {
      input.advance_to(epoch);
      worker.run_until(probe, epoch);
    }
  });
  std::printf("%llu\n", static_cast<unsigned long long>((sends + kEpochs / 2) / kEpochs));
}

/// Holds time 0 on every worker until there is a file "stop".
void hold_until_told(const mr::Config& config) {
  mr::execute(config, [](mr::Worker& worker) {
    mr::Input<U64> input;
    auto flow = worker.dataflow("hold", [&](mr::Scope<>& scope) { scope.from(input); });
    while (::access("stop", F_OK) != 0) {
      worker.run_until([] { return false; }, mr::Clock::now() + std::chrono::milliseconds(10));
    }
  });
}

void leave_early(const mr::Config& config) {
  if (mr::mpi::rank() == 0) {
    show_seats(config);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  using Config = const mr::Config&;
  const std::map<std::string, void (*)(Config)> checks{
      {"conform", conform},
      {"congest", congest},
      {"seats", show_seats},
      {"one-core", show_seats_on_one_core},
      {"recover", recover},
      {"sends", count_sends},
      {"leave", leave_early},
      {"hold", hold_until_told},
      {"stall", [](Config config) { exchange_until(config, [] {}); }},
      {"kill", [](Config config) { exchange_until(config, [] { std::raise(SIGKILL); }); }},
      {"exit", [](Config config) { exchange_until(config, [] { std::exit(0); }); }}};
  const mr::Config config = mr::Config::from_args(argc, argv);
  checks.at(config.arguments.at(0))(config);
} catch (const std::exception& error) {
  std::fprintf(stderr, "mpi_checks: %s\n", error.what());
  return 1;
}
