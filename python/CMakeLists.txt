# The extension module. `pip install` builds it, through pyproject.toml.
if(NOT TARGET millrace_formats)
  message(FATAL_ERROR "The Python package needs the libraries of millrace::formats. On Debian: apt "
    "install libsimdjson-dev libfast-float-dev libhowardhinnant-date-dev zlib1g-dev libzstd-dev")
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(millrace_python src/interrupts.cpp src/module.cpp)
set_target_properties(millrace_python PROPERTIES OUTPUT_NAME _native)
target_link_libraries(millrace_python PRIVATE millrace::formats)
target_link_options(millrace_python PRIVATE -Wl,--exclude-libs,ALL)
target_include_directories(millrace_python SYSTEM PRIVATE ${NB_DIR}/include)
millrace_warnings(millrace_python)
install(TARGETS millrace_python DESTINATION millrace)
