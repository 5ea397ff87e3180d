millrace_library(core "arrow/types|capture/parts|checkpoint/(disk|identity|leader|letters|manifest|opening)|containers/schema|dataflow/(diagnosis|explanation|handshake|lifetime|missing_start|saved_part)|io/(descriptor|disk|file_in_order|helper|stop|text_files|text_places|turns)|operators/(drain|collect|saved_captures)")
target_include_directories(millrace_core SYSTEM
  PUBLIC $<BUILD_INTERFACE:${MILLRACE_BOOST_INCLUDE_DIR}>
  PRIVATE ${MILLRACE_MOODYCAMEL_INCLUDE_DIR} ${MILLRACE_XXHASH_INCLUDE_DIR})
target_link_libraries(millrace_core PUBLIC Threads::Threads)
# tests/lines links its own build of these in their place.
set_source_files_properties(src/fabric/tally.cpp src/fabric/totals.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
