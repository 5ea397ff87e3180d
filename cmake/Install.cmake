# What `cmake --install` and CPack deliver. The result can be moved to any prefix.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/millrace)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

add_custom_target(millrace_installed) # Builds just what is installed.

# millrace::mpi is exported apart, so that only those who ask for it need MPI.
foreach(layer core numa shm formats allocations mpi)
  if(TARGET millrace_${layer})
    set(export millrace-targets)
    if(layer STREQUAL mpi)
      set(export millrace-mpi-targets)
    endif()
    set_target_properties(millrace_${layer} PROPERTIES INSTALL_RPATH $ORIGIN EXCLUDE_FROM_ALL OFF)
    add_dependencies(millrace_installed millrace_${layer})
    install(TARGETS millrace_${layer} EXPORT ${export}
      INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(DIRECTORY ${layer}/include/ TYPE INCLUDE)
  endif()
endforeach()
install(TARGETS millrace_all EXPORT millrace-targets)
install(EXPORT millrace-targets NAMESPACE millrace:: DESTINATION ${package_dir})

if(TARGET millrace_formats)
  set(has_formats ON)
endif()
configure_file(cmake/millrace-config.cmake.in millrace-config.cmake @ONLY)
# A program written against a release works in every later one, whatever its number.
write_basic_package_version_file(millrace-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/millrace-config.cmake
  ${PROJECT_BINARY_DIR}/millrace-config-version.cmake DESTINATION ${package_dir})

# millrace_pkg_config(NAME REQUIRES LIBS)
function(millrace_pkg_config name requires libs)
  configure_file(cmake/millrace.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

if(NOT BUILD_SHARED_LIBS)
  set(static_requires "fmt hwloc")
endif()
if(TARGET millrace_formats)
  set(formats_lib "-lmillrace_formats ")
  set(formats_packages ", libsimdjson-dev, libzstd-dev, zlib1g-dev")
  if(NOT BUILD_SHARED_LIBS)
    string(APPEND static_requires " simdjson zlib libzstd")
  endif()
endif()
millrace_pkg_config(millrace "${static_requires}"
  "${formats_lib}-lmillrace_shm -lmillrace_numa -lmillrace_core -pthread")

if(TARGET millrace_mpi)
  install(EXPORT millrace-mpi-targets NAMESPACE millrace:: DESTINATION ${package_dir})
  get_directory_property(mpi_libraries DIRECTORY mpi DEFINITION MPI_CXX_LIBRARIES)
  set(mpi_libs "-Wl,--undefined=millrace_mpi_linked")
  if(BUILD_SHARED_LIBS)
    string(APPEND mpi_libs " -Wl,--no-as-needed -lmillrace_mpi")
  else()
    list(JOIN mpi_libraries " " mpi_libraries)
    string(APPEND mpi_libs " -lmillrace_mpi ${mpi_libraries}")
  endif()
  millrace_pkg_config(millrace-mpi millrace "${mpi_libs}")
endif()

if(MILLRACE_CLI)
  if(BUILD_SHARED_LIBS)
    set_target_properties(millrace PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  endif()
  add_dependencies(millrace_installed millrace)
  install(TARGETS millrace)
  install(FILES cli/completion/millrace
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/millrace RENAME copyright)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/millrace PATTERN Doxyfile EXCLUDE)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The millrace authors")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "C++20 headers, libraries and the millrace command.")
  # Those that programs are built with. dpkg-shlibdeps adds what the command runs with.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libboost1.81-dev | libboost-dev (>= 1.81), libfmt-dev, libhwloc-dev (>= 2.4), pkg-config${formats_packages}")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, cmake, libopenmpi-dev")
  include(CPack)
endif()
