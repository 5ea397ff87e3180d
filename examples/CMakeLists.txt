# Each NAME.cpp, and each folder NAME, is a program.
file(GLOB entries CONFIGURE_DEPENDS *)
foreach(entry IN LISTS entries)
  get_filename_component(name ${entry} NAME_WE)
  file(GLOB sources CONFIGURE_DEPENDS ${name}.cpp ${name}/*.cpp)
  if(sources AND NOT TARGET ${name})
    millrace_program(${name} ${sources})
    set_property(GLOBAL APPEND PROPERTY millrace_examples ${name})
  endif()
endforeach()

target_link_libraries(columnar PRIVATE millrace::allocations)
