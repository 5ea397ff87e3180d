# Optional: linking it replaces the program's malloc and mmap with ones that count.
millrace_library(allocations)
