// CSV, JSON Lines and Apache Arrow.
#pragma once

#include <millrace/formats/arrow.hpp>
#include <millrace/formats/read.hpp>
#include <millrace/formats/write.hpp>
