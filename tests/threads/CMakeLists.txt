# The `threads` preset builds only this, under ThreadSanitizer, so it leaves out the other tests' support.
add_executable(threads_tests threads_test.cpp)
target_link_libraries(threads_tests PRIVATE kiln_gtest kiln::kiln fake_cuda)
kiln_test(threads threads_tests --gtest_brief=1 LABELS threads ENVIRONMENT KILN_DEVICE=
          "TSAN_OPTIONS=halt_on_error=1 intercept_tls_get_addr=0 suppressions=${CMAKE_CURRENT_SOURCE_DIR}/suppressions.txt")
set_tests_properties(threads PROPERTIES ENVIRONMENT_MODIFICATION
                     LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:fake_cuda>)

if(KILN_SANITIZERS STREQUAL thread)
  # A fiber's first frames never return, and would pile up on the sanitizer's own stack.
  set_property(SOURCE ${PROJECT_SOURCE_DIR}/runtime/cpu/grid.cpp TARGET_DIRECTORY kiln_runtime APPEND PROPERTY
               COMPILE_OPTIONS --param=tsan-instrument-func-entry-exit=0)
endif()
