cmake_minimum_required(VERSION 3.22)
project(kiln VERSION 0.1.0 DESCRIPTION "A JIT generator of CUDA tensor kernels" LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests, examples and benchmark" ON)
else()
  set(BUILD_TESTING OFF) # The option is the parent project's.
endif()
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

include(cmake/notices.cmake)
if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  add_subdirectory(python)
else()
  include(cmake/package.cmake)
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
