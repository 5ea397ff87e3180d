# `./dev test-python` runs the tests of this folder.
if(TARGET millrace::formats AND MILLRACE_EXAMPLES)
  millrace_program(python_peer peer.cpp)
  target_compile_options(python_peer PRIVATE -O0)
endif()
