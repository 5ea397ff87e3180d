millrace_library(numa .)
target_link_libraries(millrace_numa PUBLIC millrace::core PRIVATE PkgConfig::MILLRACE_HWLOC)
