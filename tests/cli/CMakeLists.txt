if(MILLRACE_CLI)
  millrace_tests(cli_json cli_numa_basics millrace::millrace)
  add_dependencies(test_cli millrace)
  target_compile_definitions(test_cli PRIVATE MILLRACE_COMMAND="$<TARGET_FILE:millrace>"
    MILLRACE_MADE_UP_RUN="${PROJECT_SOURCE_DIR}/scripts/numa/made_up_run.py")
endif()
