# kiln inside someone else's process. What is in cudart/ needs a GPU and the CUDA runtime.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
kiln_test_program(guest_tests kiln::kiln ${sources})
kiln_test(guest guest_tests --gtest_brief=1)

find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cudart_static)
  file(GLOB sources CONFIGURE_DEPENDS cudart/*_test.cpp)
  kiln_test_program(cudart_tests kiln::kiln ${sources})
  target_link_libraries(cudart_tests PRIVATE CUDA::cudart_static)
  kiln_test(guest.cudart cudart_tests --gtest_brief=1)
  # Some of them measure the GPU's free memory, or take all of it.
  set_tests_properties(guest.cudart PROPERTIES RUN_SERIAL ON)
endif()
