// Moved. This path stays for programs that include it.
#pragma once

#include <millrace/progress/time_format.hpp>
