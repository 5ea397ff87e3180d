// Moved. This path stays for programs that include it.
#pragma once

#include <millrace/io/stop_signal.hpp>
