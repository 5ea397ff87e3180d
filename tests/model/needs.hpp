#pragma once

#include "checker.hpp"
#include "support/catch.hpp"

#include <map>

namespace model {

using Needs = std::map<std::string, Fault>;

/// Checks the program as it is, and then with each of its orderings relaxed in turn. Returns the
/// orderings without which it fails.
inline Needs needs_of(const Program& program) {
  const Verdict verdict = check(program);
  REQUIRE(verdict.fault == Fault::none);
  REQUIRE(verdict.completed);
  Needs needs;
  for (const std::string& ordering : verdict.orderings) {
    if (const Fault fault = check(program, ordering).fault; fault != Fault::none) {
      needs[ordering] = fault;
    }
  }
  return needs;
}

}  // namespace model
