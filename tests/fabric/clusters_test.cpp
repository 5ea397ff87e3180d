#include "fabric/clusters.hpp"

#include <millrace/numa/topology.hpp>

#include "support/catch.hpp"

namespace clusters_test {
namespace mr = millrace;
using Sizes = std::vector<std::size_t>;

Sizes sizes_on(const char* machine, std::size_t workers) {
  const mr::Plan plan = mr::plan(mr::Topology::from(machine), {}, workers);
  const mr::detail::Clusters clusters(workers, plan.workers);
  Sizes sizes;
  for (std::size_t cluster = 0; cluster < clusters.size(); ++cluster) {
    const auto members = clusters.members(cluster);
    for (const std::uint16_t worker : members) {
      CHECK(plan.workers[worker].node == plan.workers[members[0]].node);
      CHECK(clusters.cluster_of[worker] == cluster);
      CHECK(members[clusters.place_of[worker]] == worker);
    }
    sizes.push_back(members.size());
  }
  return sizes;
}

TEST_CASE("clusters stay within a node and split only caches of more than 16 workers") {
  CHECK(sizes_on("package:24 numa:1 core:16 pu:1", 384) == Sizes(24, 16));
  CHECK(sizes_on("package:3 numa:1 core:4 pu:1", 12) == Sizes(3, 4));
  CHECK(sizes_on("package:1 numa:1 l3:4 core:6 pu:1", 24) == Sizes(2, 12));
  CHECK(sizes_on("package:2 numa:1 l3:1 core:28 pu:1", 56) == Sizes(4, 14));
}

}  // namespace clusters_test
