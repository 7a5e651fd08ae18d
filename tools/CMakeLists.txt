kiln_sources(sources kernel_cache)
add_executable(kernel-cache ${sources})
target_link_libraries(kernel-cache PRIVATE kiln_internal CLI11::CLI11)

if(BUILD_TESTING)
  # These judge results by the tests' own reference.
  add_library(kiln_reference OBJECT ${PROJECT_SOURCE_DIR}/tests/support/reference.cpp)
  target_include_directories(kiln_reference PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  foreach(tool cases bench)
    kiln_sources(sources ${tool})
    add_executable(kiln-${tool} ${sources})
    target_link_libraries(kiln-${tool} PRIVATE kiln_internal kiln_reference CLI11::CLI11)
  endforeach()
endif()
