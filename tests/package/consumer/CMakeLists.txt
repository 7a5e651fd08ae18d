# A project that uses kiln: from the git URL in KILN_URL, or else from an installed copy.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)
include(CTest)

if(KILN_URL)
  include(FetchContent)
  FetchContent_Declare(kiln GIT_REPOSITORY ${KILN_URL} GIT_TAG main)
  FetchContent_MakeAvailable(kiln)
else()
  find_package(kiln 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE kiln::kiln)
