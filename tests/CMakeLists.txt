# Tests are found by where they are, so a new file or folder needs no line here. docs/testing.md has the rules.
find_package(GTest CONFIG REQUIRED)
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

# kiln_test(NAME COMMAND... [LABELS ...] [ENVIRONMENT ...]): a test that keeps away from the user's cache and settings.
function(kiln_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "LABELS;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${test_UNPARSED_ARGUMENTS})
  set(settings KILN_BUNDLES KILN_CACHE_MAX KILN_COMPILE KILN_DUMP KILN_LOG KILN_RECORD)
  list(TRANSFORM settings APPEND "=")
  list(APPEND settings KILN_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache KILN_BUILD_DIR=${PROJECT_BINARY_DIR})
  set_tests_properties(${name} PROPERTIES LABELS "${test_LABELS}" ENVIRONMENT "${settings};${test_ENVIRONMENT}"
                       TIMEOUT 900 SKIP_RETURN_CODE 77)
endfunction()

# Tests run for far less time than they take to optimise. They all have the same flags, to share a precompiled header.
add_library(kiln_gtest INTERFACE)
target_include_directories(kiln_gtest INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(kiln_gtest INTERFACE GTest::gmock_main kiln_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(kiln_gtest INTERFACE -O0 -fPIC)
target_compile_definitions(kiln_gtest INTERFACE KILN_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

kiln_sources(support_sources support)
list(FILTER support_sources EXCLUDE REGEX "/reference.cpp$")
add_library(kiln_test_support STATIC ${support_sources} $<TARGET_OBJECTS:kiln_reference>)
target_link_libraries(kiln_test_support PUBLIC kiln_gtest)
target_precompile_headers(kiln_test_support PRIVATE <gmock/gmock.h> <gtest/gtest.h> <complex> <filesystem> <random>
                          <thread>)
set_source_files_properties(support/buffer.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

# kiln_test_program(NAME LIBRARY SOURCE...): a GoogleTest program. LIBRARY is kiln::kiln, or kiln_internal for the layers.
function(kiln_test_program name library)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE kiln_test_support ${library})
  target_precompile_headers(${name} REUSE_FROM kiln_test_support)
endfunction()

# The API tests spend their time compiling kernels, so they are sharded to keep every core busy.
set(shards 8)
kiln_sources(api_sources api)
kiln_test_program(api_tests kiln::kiln ${api_sources})
foreach(shard RANGE 1 ${shards})
  math(EXPR index "${shard} - 1")
  kiln_test(api.${shard} api_tests --gtest_brief=1 ENVIRONMENT GTEST_TOTAL_SHARDS=${shards} GTEST_SHARD_INDEX=${index})
endforeach()

# The label `memory` is what the sanitize preset runs, and this target is what that needs.
add_custom_target(memory_tests)
set(memory_folders cache schedules)
if(KILN_SANITIZERS)
  kiln_test_program(memory_api_tests kiln::kiln api/map_schedule_test.cpp api/row_schedule_test.cpp api/overlap_test.cpp
    api/table_property_test.cpp api/graph_property_test.cpp api/length_test.cpp)
  add_dependencies(memory_tests memory_api_tests)
  file(STRINGS memory_tests.txt filters REGEX "^[^#]")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS memory_tests.txt)
  foreach(filter IN LISTS filters)
    kiln_test(memory.${filter} memory_api_tests --gtest_filter=${filter} LABELS memory)
    set_tests_properties(memory.${filter} PROPERTIES FAIL_REGULAR_EXPRESSION "Running 0 tests")
  endforeach()
endif()

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.* */CMakeLists.txt)
list(TRANSFORM files REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
list(REMOVE_ITEM folders api)
foreach(folder IN LISTS folders)
  if(${folder}/CMakeLists.txt IN_LIST files)
    add_subdirectory(${folder})
    continue()
  endif()

  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(sources)
    kiln_test_program(${folder}_tests kiln_internal ${sources})
    kiln_test(${folder} ${folder}_tests --gtest_brief=1)
    if(folder IN_LIST memory_folders)
      set_tests_properties(${folder} PROPERTIES LABELS memory)
      add_dependencies(memory_tests ${folder}_tests)
    endif()
  endif()

  # Programs for scripts to run, which use kiln as its users do.
  file(GLOB programs CONFIGURE_DEPENDS ${folder}/*_program.cpp)
  foreach(program IN LISTS programs)
    cmake_path(GET program STEM name)
    add_executable(${name} ${program})
    target_link_libraries(${name} PRIVATE kiln::kiln)
    target_compile_options(${name} PRIVATE -O0)
  endforeach()

  file(GLOB scripts CONFIGURE_DEPENDS ${folder}/*_test.py ${folder}/*_test.sh)
  foreach(script IN LISTS scripts)
    string(REGEX REPLACE ".*/(.*)_test\\.(py|sh)$" "\\1" name ${script})
    if(script MATCHES "py$")
      kiln_test(${folder}.${name} ${Python3_EXECUTABLE} -B -m unittest discover -s tests/${folder} -p ${name}_test.py
                ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/support)
    else()
      kiln_test(${folder}.${name} bash ${script})
    endif()
    set_tests_properties(${folder}.${name} PROPERTIES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endforeach()
endforeach()

get_directory_property(examples DIRECTORY ${PROJECT_SOURCE_DIR}/examples BUILDSYSTEM_TARGETS)
foreach(example IN LISTS examples)
  kiln_test(examples.${example} ${example})
endforeach()
