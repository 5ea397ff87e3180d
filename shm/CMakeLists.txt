millrace_library(shm "launch/|named/|status/|streams/(acknowledging|file|inspect|membership|roster)")
target_link_libraries(millrace_shm PUBLIC millrace::core millrace::numa)

add_library(millrace_all INTERFACE)
add_library(millrace::millrace ALIAS millrace_all)
set_target_properties(millrace_all PROPERTIES EXPORT_NAME millrace)
target_link_libraries(millrace_all INTERFACE millrace::shm)
