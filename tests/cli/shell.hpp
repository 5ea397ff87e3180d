#pragma once

#include "support/shell.hpp"
