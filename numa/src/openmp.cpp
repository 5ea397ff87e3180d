#include "openmp.hpp"

#include <fmt/core.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "hwloc_handle.hpp"

// Null unless the program has an OpenMP runtime.
extern "C" {
[[gnu::weak]] int omp_get_num_places();
[[gnu::weak]] int omp_get_place_num_procs(int place);
[[gnu::weak]] void omp_get_place_proc_ids(int place, int* cpus);
}

namespace millrace::detail {
namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// The variable that asks for binding, or null.
const char* binding_variable() {
  if (variable("OMP_PROC_BIND") == "false" || variable("OMP_PROC_BIND") == "FALSE") return nullptr;
  for (const char* name : {"GOMP_CPU_AFFINITY", "OMP_PLACES", "OMP_PROC_BIND", "KMP_AFFINITY"}) {
    if (!variable(name).empty()) return name;
  }
  return nullptr;
}

// Python's extensions, for one, load it where its functions cannot be seen.
bool openmp_is_loaded() {
  const auto is_runtime = [](dl_phdr_info* library, std::size_t, void*) {
    const std::string_view path = library->dlpi_name;
    const auto names = [&](const char* name) { return path.find(name) != std::string_view::npos; };
    return names("/libgomp") || names("/libomp.") || names("/libiomp") ? 1 : 0;
  };
  return ::dl_iterate_phdr(is_runtime, nullptr) != 0;
}

std::vector<std::vector<int>> openmp_places() {
  if (omp_get_num_places == nullptr || omp_get_place_num_procs == nullptr ||
      omp_get_place_proc_ids == nullptr) {
    return {};
  }
  std::vector<std::vector<int>> places(std::max(omp_get_num_places(), 0));
  for (int place = 0; place < std::ssize(places); ++place) {
    places[place].resize(std::max(omp_get_place_num_procs(place), 0));
    omp_get_place_proc_ids(place, places[place].data());
    std::ranges::sort(places[place]);
  }
  return places;
}

bool within_one_core(hwloc_topology_t tree, const std::vector<int>& cpus) {
  hwloc_obj_t cover = hwloc_get_obj_covering_cpuset(tree, Bitmap(cpus).get());
  return cover != nullptr && (cover->type == HWLOC_OBJ_PU || cover->type == HWLOC_OBJ_CORE);
}

}  // namespace

InheritedCpus undo_openmp_binding(hwloc_topology_t tree, const std::vector<int>& mask) {
  const auto is_all = [&](const std::vector<int>& cpus) {
    return hwloc_bitmap_isincluded(hwloc_topology_get_allowed_cpuset(tree), Bitmap(cpus).get()) !=
           0;
  };
  InheritedCpus inherited{mask};
  const char* cause = binding_variable();
  if (cause == nullptr || is_all(mask)) return inherited;

  // The runtime made its places from the mask that the program started with.
  if (const std::vector<std::vector<int>> places = openmp_places(); !places.empty()) {
    if (places[0] != mask) return inherited;  // The program has chosen another mask since.
    std::set<int> cpus;
    for (const std::vector<int>& place : places) cpus.insert(place.begin(), place.end());
    inherited.cpus.assign(cpus.begin(), cpus.end());
    const bool listed = variable(cause).find_first_of("0123456789") != std::string_view::npos;
    if (!listed || is_all(inherited.cpus)) return inherited;
  } else if (!openmp_is_loaded() && !within_one_core(tree, mask)) {
    return inherited;
  }
  inherited.warning = fmt::format(
      "only CPU{} {} may be used, perhaps because OpenMP bound this program or its parent: unset "
      "{}",
      inherited.cpus.size() == 1 ? "" : "s", format_index_list(inherited.cpus), cause);
  return inherited;
}

}  // namespace millrace::detail
