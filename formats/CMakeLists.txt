millrace_library(formats "arrow/c_options|csv/dialect|text/(compression|names|operators)")
target_include_directories(millrace_formats SYSTEM
  PRIVATE ${MILLRACE_FAST_FLOAT_INCLUDE_DIR} ${MILLRACE_DATE_INCLUDE_DIR})
target_link_libraries(millrace_formats PUBLIC millrace::shm PRIVATE PkgConfig::MILLRACE_CODECS)
target_link_libraries(millrace_all INTERFACE millrace::formats)
