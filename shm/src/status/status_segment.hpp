// The status segment as its group owns it. It is made before any fork.
#pragma once

#include <millrace/shm/execute.hpp>

#include "named/segment.hpp"
#include "status/layout.hpp"

#include <memory>

namespace millrace::detail {

class StatusSegment {
 public:
  /// First removes what dead groups have left. Without `config.status`, or if there is a
  /// `problem`, it is private memory.
  StatusSegment(const Config& config, const Plan& plan, bool pinned, Numbering numbering = {});

  /// Why it could not be made, or nothing.
  [[nodiscard]] const std::string& problem() const { return problem_; }
  [[nodiscard]] Numbering numbering() const { return numbering_; }

  /// The group's name; empty without `config.status`.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] StatusHeader& header() const { return *header_; }
  [[nodiscard]] StatusSlot& slot(std::size_t worker) const { return slots_after(header_)[worker]; }

  /// Where notes go. These do not rely on what the segment says.
  [[nodiscard]] int descriptor() const { return named_ ? named_->descriptor() : -1; }
  [[nodiscard]] std::size_t report_bytes() const { return report_bytes_; }
  [[nodiscard]] std::size_t notes_at(std::size_t worker) const {
    return notes_offset(workers_, report_bytes_, worker);
  }

 private:
  struct RemoveName {
    void operator()(NamedSegment* segment) const;
  };

  void create_named();

  std::size_t workers_;
  Numbering numbering_;
  std::string problem_;
  std::size_t report_bytes_ = 0;
  std::string name_;
  std::unique_ptr<NamedSegment, RemoveName> named_;
  std::vector<StatusHeader> unnamed_;
  StatusHeader* header_ = nullptr;
};

/// A warning for each other running group of this user that is pinned to CPUs of `plan`.
std::vector<std::string> cpu_overlap_warnings(const Plan& plan, std::string_view own_name);

}  // namespace millrace::detail
