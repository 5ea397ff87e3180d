// Named streams: typed, in shared memory, between programs that are built and started apart.
#pragma once

#include <millrace/shm/streams/operators.hpp>
#include <millrace/shm/streams/reader.hpp>
#include <millrace/shm/streams/writer.hpp>
