if(MILLRACE_EXAMPLES)
  millrace_tests()
  target_compile_definitions(test_programs PRIVATE
    PIPELINE_SCRIPT="${PROJECT_SOURCE_DIR}/examples/pipeline.sh")
  get_property(examples GLOBAL PROPERTY millrace_examples)
  add_dependencies(test_programs ${examples})
endif()
