// All three layers, without `execute`: for programs that bring their own fabric.
#pragma once

#include <millrace/containers/builder.hpp>
#include <millrace/containers/hash.hpp>
#include <millrace/fabric/local_fabric.hpp>
#include <millrace/io/descriptor_watch.hpp>
#include <millrace/operators/barrier.hpp>
#include <millrace/operators/scope.hpp>
#include <millrace/operators/sequencer.hpp>
#include <millrace/support/worker_allocator.hpp>
