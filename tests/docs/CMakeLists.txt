kiln_test_program(op_list_tests kiln_internal op_list_test.cpp)
kiln_test(docs.op_list op_list_tests --gtest_brief=1)

# One program holds the C++ of every page, and runs the page that it is given.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
add_custom_command(
  OUTPUT pages.cpp
  COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/code_blocks.py pages.cpp ${pages}
  DEPENDS code_blocks.py ${pages}
  VERBATIM)
add_executable(docs_program pages.cpp)
target_link_libraries(docs_program PRIVATE kiln::kiln Threads::Threads)
target_compile_options(docs_program PRIVATE -O0 -Wno-unused)

foreach(page IN LISTS pages)
  file(STRINGS ${page} fences REGEX "^ *```cpp$")
  cmake_path(GET page STEM name)
  if(fences)
    set(scratch ${CMAKE_CURRENT_BINARY_DIR}/${name})
    file(MAKE_DIRECTORY ${scratch})
    kiln_test(docs.${name} docs_program ${name} ENVIRONMENT KILN_DEVICE=cpu)
    set_tests_properties(docs.${name} PROPERTIES WORKING_DIRECTORY ${scratch})
  endif()
endforeach()
# A page's first block makes it a test.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
