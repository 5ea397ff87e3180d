if(MILLRACE_HWLOC_VERSION VERSION_GREATER_EQUAL 3)
  message(FATAL_ERROR "hwloc ${MILLRACE_HWLOC_VERSION} is not supported: version 3 changes "
    "hwloc_cpukinds_get_info and other calls that millrace makes. Install hwloc 2 (2.4 or later), "
    "point PKG_CONFIG_PATH at its hwloc.pc, and configure in a new build folder.")
endif()

millrace_library(numa .)
target_link_libraries(millrace_numa PUBLIC millrace::core PRIVATE PkgConfig::MILLRACE_HWLOC)
