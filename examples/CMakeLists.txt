# Each NAME.cpp, and each folder NAME, is a program.
file(GLOB entries CONFIGURE_DEPENDS *)
foreach(entry IN LISTS entries)
  get_filename_component(name ${entry} NAME_WE)
  file(GLOB sources CONFIGURE_DEPENDS ${name}.cpp ${name}/*.cpp)
  if(sources AND NOT TARGET ${name} AND (TARGET millrace::formats OR NOT name MATCHES "^sales_"))
    millrace_program(${name} ${sources})
    set_property(GLOBAL APPEND PROPERTY millrace_examples ${name})
  endif()
endforeach()

# One unit for the queries, and one for what is around them.
set_target_properties(nexmark PROPERTIES UNITY_BUILD ${MILLRACE_UNITY} UNITY_BUILD_MODE GROUP)
set_source_files_properties(nexmark/joins.cpp nexmark/records.cpp nexmark/totals.cpp nexmark/windows.cpp
  PROPERTIES UNITY_GROUP queries)
set_source_files_properties(nexmark/events.cpp nexmark/files.cpp nexmark/main.cpp nexmark/rows.cpp
  nexmark/sequential.cpp PROPERTIES UNITY_GROUP around)

target_link_libraries(columnar PRIVATE millrace::allocations)

# The same objects, linked with millrace::mpi.
foreach(name wordcount graph)
  if(TARGET millrace::mpi AND TARGET ${name})
    add_executable(${name}_mpi $<TARGET_OBJECTS:${name}>)
    target_link_libraries(${name}_mpi PRIVATE millrace::mpi)
    set_target_properties(${name}_mpi PROPERTIES LINKER_LANGUAGE CXX)
  endif()
endforeach()
