# Not in lib/, where the other programs would take it for the real driver.
add_library(fake_cuda SHARED fake_cuda.cpp functions.cpp)
target_include_directories(fake_cuda PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(fake_cuda PUBLIC kiln_cuda_headers)
target_compile_options(fake_cuda PRIVATE -O0)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The program links the fake, so that is the libcuda.so.1 which kiln then opens.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
kiln_test_program(fake_driver_tests kiln::kiln ${sources})
target_link_libraries(fake_driver_tests PRIVATE fake_cuda)
kiln_test(fake_driver fake_driver_tests --gtest_brief=1 ENVIRONMENT KILN_DEVICE=)
set_tests_properties(fake_driver PROPERTIES ENVIRONMENT_MODIFICATION
                     LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR})
