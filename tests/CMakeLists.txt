find_package(GTest CONFIG REQUIRED)

# Tests run for far less time than they take to optimise.
function(kiln_test_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE GTest::gmock_main kiln_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(${name} PRIVATE -O0)
  target_precompile_headers(${name} PRIVATE <gmock/gmock.h> <gtest/gtest.h>)
endfunction()

kiln_sources(api_sources api)
kiln_test_program(api_tests ${api_sources} support/buffer.cpp support/device.cpp)
target_link_libraries(api_tests PRIVATE kiln::kiln kiln_reference)
set_source_files_properties(support/buffer.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
