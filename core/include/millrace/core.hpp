// All three layers, without `execute`: for programs that bring their own fabric.
#pragma once

#include <millrace/containers/builder.hpp>
#include <millrace/containers/hash.hpp>
#include <millrace/containers/worker_allocator.hpp>
#include <millrace/fabric/local_fabric.hpp>
#include <millrace/operators/barrier.hpp>
#include <millrace/operators/scope.hpp>
#include <millrace/operators/sequencer.hpp>
