// `--graph`: the dataflows in Graphviz's language, each written as soon as it is built. All workers
// build the same, so only the first one writes.
#pragma once

#include "status/tailed_file.hpp"

namespace millrace::detail {

class Dataflow;

class GraphFile {
 public:
  explicit GraphFile(std::string path);

  /// Warns, once, if it has to leave the dataflow out.
  void add(const Dataflow& dataflow);

 private:
  TailedFile file_;
  std::uint64_t end_;
  std::size_t dataflows_ = 0;
  bool stopped_ = false;
};

}  // namespace millrace::detail
