millrace_library(core)
target_include_directories(millrace_core SYSTEM
  PUBLIC $<BUILD_INTERFACE:${MILLRACE_BOOST_INCLUDE_DIR}>
  PRIVATE ${MILLRACE_MOODYCAMEL_INCLUDE_DIR} ${MILLRACE_XXHASH_INCLUDE_DIR})
target_link_libraries(millrace_core PUBLIC Threads::Threads)
