// Everything that a program needs.
#pragma once

#include <millrace/core.hpp>
#include <millrace/shm/collect.hpp>
#include <millrace/shm/execute.hpp>
#include <millrace/shm/streams.hpp>
