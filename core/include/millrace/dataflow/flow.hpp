// The handle of a running dataflow.
#pragma once

#include <exception>
#include <memory>

namespace millrace {
namespace detail {
class Dataflow;
}

/// Keeps a dataflow from outliving what its operators refer to: declare that before the handle.
///
/// The destructor does what `wait` does, or cancels the dataflow as failed during an exception. A
/// handle that has been moved, as into a container, does not throw from its destructor: the error
/// comes from the worker's next step or from its end.
class [[nodiscard]] Flow {
 public:
  /// @private For the runtime.
  explicit Flow(std::shared_ptr<detail::Dataflow> dataflow) : dataflow_(std::move(dataflow)) {}
  Flow(Flow&& other) noexcept;
  Flow& operator=(Flow&& other) noexcept;
  ~Flow() noexcept(false);

  /// Closes this worker's inputs, and steps until the dataflow has ended on all workers. Returns
  /// false if it was cancelled, and throws if it failed or can never end.
  bool wait();

  /// Stops the dataflow on all workers and frees it. Times that were not complete never will be.
  void cancel();

  /// Whether it has run to its end.
  [[nodiscard]] bool finished() const;
  /// Whether some worker has cancelled it, or it has failed.
  [[nodiscard]] bool cancelled() const;

 private:
  std::shared_ptr<detail::Dataflow> dataflow_;
  int exceptions_ = std::uncaught_exceptions();
  bool moved_ = false;
  bool reported_ = false;  // `wait` has thrown its failure.
};

}  // namespace millrace
