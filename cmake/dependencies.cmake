# Everything is linked statically or opened at run time, so libkiln.so needs only the C and C++ runtimes.
find_package(Threads REQUIRED)
find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 REQUIRED)
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost CONFIG REQUIRED COMPONENTS context)

# llvm-config, not LLVM's CMake package, which also wants every library that any part of LLVM links.
find_program(KILN_LLVM_CONFIG NAMES llvm-config REQUIRED)
execute_process(COMMAND ${KILN_LLVM_CONFIG} --includedir --libdir OUTPUT_VARIABLE llvm_dirs
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE "\n" ";" llvm_dirs "${llvm_dirs}")
list(GET llvm_dirs 0 llvm_include_dir)
list(GET llvm_dirs 1 llvm_library_dir)
add_library(kiln_llvm INTERFACE)
target_include_directories(kiln_llvm SYSTEM INTERFACE ${llvm_include_dir})
target_compile_definitions(kiln_llvm INTERFACE LLVM_DISABLE_ABI_BREAKING_CHECKS_ENFORCING=1)
target_link_libraries(kiln_llvm INTERFACE ${llvm_library_dir}/libLLVMSupport.a ${llvm_library_dir}/libLLVMDemangle.a)

set(KILN_CUDA_INCLUDE_DIRS "" CACHE STRING "Where cuda.h and nvrtc.h are; by default, in the CUDA toolkit")
if(NOT KILN_CUDA_INCLUDE_DIRS)
  find_program(KILN_NVCC nvcc)
  file(REAL_PATH "${KILN_NVCC}" nvcc_path)
  cmake_path(GET nvcc_path PARENT_PATH nvcc_dir)
  find_path(KILN_CUDA_TOOLKIT_HEADERS nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH ${nvcc_dir}/.. /usr/local/cuda
            PATH_SUFFIXES include)
  # Failing that, in NVIDIA's packages, which pip installs to build the wheel.
  find_path(KILN_CUDA_TOOLKIT_HEADERS nvrtc.h PATH_SUFFIXES nvidia/cu13/include)
  if(NOT KILN_CUDA_TOOLKIT_HEADERS)
    message(FATAL_ERROR "No CUDA headers: install the toolkit, set KILN_CUDA_INCLUDE_DIRS, or build with tools/dev")
  endif()
  set(KILN_CUDA_INCLUDE_DIRS ${KILN_CUDA_TOOLKIT_HEADERS})
endif()
add_library(kiln_cuda_headers INTERFACE)
target_include_directories(kiln_cuda_headers SYSTEM INTERFACE ${KILN_CUDA_INCLUDE_DIRS})
