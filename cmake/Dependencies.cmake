# Everything comes from the system's packages. Only Boost's headers are used.
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(MILLRACE_HWLOC REQUIRED IMPORTED_TARGET GLOBAL hwloc>=2.4)

# ./dev unpacks a newer Boost under build/ when an older package is in the way.
find_path(MILLRACE_BOOST_INCLUDE_DIR boost/unordered/unordered_flat_map.hpp
  HINTS ${PROJECT_SOURCE_DIR}/build/boost/usr/include DOC "Boost 1.81 or later" REQUIRED)
find_path(MILLRACE_MOODYCAMEL_INCLUDE_DIR concurrentqueue.h
  PATH_SUFFIXES concurrentqueue concurrentqueue/moodycamel moodycamel REQUIRED)
find_path(MILLRACE_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

if(MILLRACE_FORMATS)
  pkg_check_modules(MILLRACE_CODECS QUIET IMPORTED_TARGET GLOBAL simdjson>=3 zlib libzstd)
  find_path(MILLRACE_FAST_FLOAT_INCLUDE_DIR fast_float/fast_float.h)
  find_path(MILLRACE_DATE_INCLUDE_DIR date/date.h)
endif()
