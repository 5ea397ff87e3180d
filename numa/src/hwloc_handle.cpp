#include "hwloc_handle.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

#include <array>
#include <cctype>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include <millrace/error.hpp>

namespace millrace::detail {
namespace {

constexpr std::size_t max_xml_bytes = std::size_t{64} << 20;
constexpr double max_synthetic_cpus = 16384;

bool may_change_environment() {
#if __has_include(<sys/single_threaded.h>)
  return __libc_single_threaded != 0;
#else
  return false;
#endif
}

// hwloc's plugins find devices, and loading their libraries takes longer than everything else.
// Only the environment can turn them off, and that is safe to change only without other threads.
hwloc_topology_t init_without_plugins() {
  constexpr const char* plugins = "HWLOC_PLUGINS_PATH";
  const bool hide = may_change_environment() && std::getenv(plugins) == nullptr;
  if (hide) ::setenv(plugins, "", 1);
  hwloc_topology_t topology = nullptr;
  const int status = hwloc_topology_init(&topology);
  if (hide) ::unsetenv(plugins);
  if (status != 0) fail_errno("cannot start hwloc");
  return topology;
}

std::string read_xml_file(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  if (!file) fail_errno("cannot open the topology " + path);
  std::string text;
  std::array<char, 16384> block{};
  while (std::feof(file.get()) == 0) {
    text.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) fail_errno("cannot read the topology " + path);
    if (text.size() > max_xml_bytes) fail("the topology " + path + " is larger than 64 MiB");
  }
  return text;
}

// hwloc trusts its XML, and crashes on a file that lacks an attribute. So a child tries it first,
// and answers through a pipe, since the program may be reaping or ignoring children itself.
bool succeeds_in_child(const std::function<bool()>& attempt) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
  const pid_t child = ::fork();
  char succeeded = 1;
  if (child == 0) {
    for (const int crash : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE}) std::signal(crash, ::_exit);
    ::_exit(attempt() && ::write(ends[1], &succeeded, 1) == 1 ? 0 : 1);
  }
  ::close(ends[1]);
  if (child > 0) {
    if (TEMP_FAILURE_RETRY(::read(ends[0], &succeeded, 1)) != 1) succeeded = 0;
    TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  }
  ::close(ends[0]);
  return succeeded != 0;
}

std::shared_ptr<const Hwloc> load_xml(std::string text, const std::string& name) {
  // hwloc's own parser reads only the line ends and the prologue that hwloc writes.
  std::erase(text, '\r');
  const std::size_t start = text.find("<topology");
  if (start == std::string::npos || text.find("</topology>", start) == std::string::npos) {
    fail(name + " is not a whole hwloc XML topology; write one with `lstopo machine.xml`");
  }
  text.erase(0, start);
  if (text.starts_with("<topology version=\"3")) {
    if (hwloc_get_api_version() < 0x30000) {
      fail(name + " is in hwloc's XML version 3; write it with `lstopo --export-xml-flags v2`");
    }
  }
  text.insert(0, "<?xml version=\"1.0\"?>\n<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n");
  auto hwloc = std::make_shared<const Hwloc>();
  const int size = static_cast<int>(text.size() + 1);
  const auto load = [&] {
    return hwloc_topology_set_xmlbuffer(hwloc->get(), text.c_str(), size) == 0 &&
           hwloc_topology_load(hwloc->get()) == 0;
  };
  if (!succeeds_in_child(load) || !load()) {
    fail("hwloc cannot read " + name + "; set HWLOC_XML_VERBOSE=1 to see why");
  }
  return hwloc;
}

// The product of the numbers outside brackets that start a word or follow a colon.
double synthetic_cpu_count(const std::string& text) {
  double count = 1;
  int depth = 0;
  char before = ' ';
  for (const char& here : text) {
    if (here == '(' || here == '[') ++depth;
    if (here == ')' || here == ']') --depth;
    const bool digit = std::isdigit(static_cast<unsigned char>(here)) != 0;
    const bool inside_word = std::isalnum(static_cast<unsigned char>(before)) != 0;
    if (depth <= 0 && !inside_word && (digit || here == '-')) {
      count *= static_cast<double>(std::strtoull(&here, nullptr, 0));
    }
    before = here;
  }
  return count;
}

std::shared_ptr<const Hwloc> load_synthetic(const std::string& text) {
  if (synthetic_cpu_count(text) > max_synthetic_cpus) {
    fail(fmt::format("the topology '{}' has more than {} CPUs", text, max_synthetic_cpus));
  }
  auto hwloc = std::make_shared<const Hwloc>();
  if (text.empty() || hwloc_topology_set_synthetic(hwloc->get(), text.c_str()) != 0 ||
      hwloc_topology_load(hwloc->get()) != 0) {
    fail(fmt::format(
        "'{}' is neither a file nor a synthetic topology like 'package:2 numa:1 l3:2 core:4 pu:2'",
        text));
  }
  return hwloc;
}

}  // namespace

Hwloc::Hwloc() : topology_(init_without_plugins(), hwloc_topology_destroy) {
  hwloc_topology_set_flags(get(), HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
}

std::shared_ptr<const Hwloc> Hwloc::of_this_machine() {
  // hwloc reads these two itself, but answers a bad value with the real machine.
  if (const char* path = std::getenv("HWLOC_XMLFILE"); path != nullptr && *path != 0) {
    return load_xml(read_xml_file(path), fmt::format("HWLOC_XMLFILE={}", path));
  }
  if (const char* text = std::getenv("HWLOC_SYNTHETIC"); text != nullptr && *text != 0) {
    return load_synthetic(text);
  }
  auto hwloc = std::make_shared<const Hwloc>();
  // The x86 component moves the caller to every CPU in turn, to add nothing that is needed here.
  hwloc_topology_set_components(hwloc->get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  if (hwloc_topology_load(hwloc->get()) != 0) fail_errno("cannot read this machine's topology");
  return hwloc;
}

std::shared_ptr<const Hwloc> Hwloc::of_description(const std::string& description) {
  if (description.size() > max_xml_bytes) fail("the topology is larger than 64 MiB");
  if (description.find("<topology") != std::string::npos) {
    return load_xml(description, "the XML text");
  }
  if (::access(description.c_str(), F_OK) == 0 || description.ends_with(".xml")) {
    return load_xml(read_xml_file(description), description);
  }
  return load_synthetic(description);
}

}  // namespace millrace::detail
