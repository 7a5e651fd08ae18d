# Each example is a program that uses only the public API.
file(GLOB examples CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS examples)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE kiln::kiln)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

# This one also needs the CUDA runtime and cuBLAS.
find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cudart_static AND TARGET CUDA::cublas)
  add_executable(beside_cublas cuda/beside_cublas.cpp)
  target_link_libraries(beside_cublas PRIVATE kiln::kiln CUDA::cudart_static CUDA::cublas)
  set_target_properties(beside_cublas PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()

add_subdirectory(llm)
