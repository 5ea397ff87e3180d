// Whether a dataflow can take checkpoints, and whether it is the one that wrote a checkpoint.
// Operators go by their names and by what they read, not by their lines in the source.
#pragma once

#include "checkpoint/log.hpp"

namespace millrace::detail {

/// Throws for an operator that has state or input which no part covers.
void check_all_is_saved(const Dataflow& flow, std::span<const OwnedPart> parts);

/// A manifest that has only the graph and the parts.
Manifest identify(const Dataflow& flow, std::span<const OwnedPart> parts);

/// Throws an `Error` that names the first difference, or a state that cannot move to `peers`.
void check_same_dataflow(const Manifest& saved, const Manifest& own, const std::string& folder,
                         const Fabric& fabric);

}  // namespace millrace::detail
