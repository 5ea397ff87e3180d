// Included ahead of the fabric's sources, so that a pause takes as long as a line's transfer.
#pragma once

extern "C" void lines_pause();
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
#define __builtin_ia32_pause lines_pause
