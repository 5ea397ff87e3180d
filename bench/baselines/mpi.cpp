// `roundtrip` and `stream` between two MPI ranks. The suite starts it through mpirun.
#include <mpi.h>

#include "link.hpp"

namespace bench::open_mpi {

struct Link {
  int peer;
  int words;
  // Apart, so that a receive does not write over lines that the peer has just read.
  std::vector<u64> outgoing = std::vector<u64>(words);
  std::vector<u64> incoming = std::vector<u64>(words);

  void send(auto&& fill) {
    fill(outgoing.data());
    MPI_Send(outgoing.data(), words, MPI_UINT64_T, peer, 0, MPI_COMM_WORLD);
  }

  void receive(auto&& read) {
    MPI_Recv(incoming.data(), words, MPI_UINT64_T, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    read(incoming.data());
  }
};

void over_mpi(const Args& args, auto workload) {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  args.pin(rank);
  Link link{1 - rank, static_cast<int>(args.number("bytes") / sizeof(u64))};
  print(workload(rank, link));
  MPI_Finalize();
}

void run_roundtrip(const Args& args) {
  over_mpi(args, [&](u64 side, Link& link) { return roundtrip(args, side, link); });
}

void run_stream(const Args& args) {
  with_message_size<64, 65536>(args, [&]<std::size_t Words>() {
    over_mpi(args, [&](u64 side, Link& link) { return stream<Words>(args, side, link); });
  });
}

const Workload workloads[] = {{"roundtrip", run_roundtrip}, {"stream", run_stream}};

}  // namespace bench::open_mpi
