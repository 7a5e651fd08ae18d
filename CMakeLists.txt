cmake_minimum_required(VERSION 3.22)
project(kiln VERSION 0.1.0 DESCRIPTION "A JIT generator of CUDA tensor kernels" LANGUAGES CXX)

option(BUILD_TESTING "Build the tests, examples and benchmark" ${PROJECT_IS_TOP_LEVEL})
option(KILN_WERROR "Treat warnings as errors" OFF)
set(KILN_SANITIZERS "" CACHE STRING "Sanitizers for kiln and its cpu kernels, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)
include(cmake/layers.cmake)
add_subdirectory(tools)

install(DIRECTORY include/kiln DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS kiln kernel-cache)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
