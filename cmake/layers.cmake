# One target for each layer, and libkiln.so from all of them. The tool and the tests link the layers themselves, since
# the library exports only its API.
function(kiln_layer name)
  kiln_sources(sources ${PROJECT_SOURCE_DIR}/${name})
  add_library(kiln_${name} OBJECT ${sources})
  target_include_directories(kiln_${name} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(kiln_${name} PUBLIC kiln_llvm ${ARGN})
  set(layer_objects ${layer_objects} $<TARGET_OBJECTS:kiln_${name}> PARENT_SCOPE)
endfunction()

kiln_layer(core)
target_include_directories(kiln_core SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
kiln_layer(cache)
kiln_layer(codegen kiln_core nlohmann_json::nlohmann_json)
kiln_layer(runtime kiln_codegen kiln_cache kiln_cuda_headers Boost::context Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(kiln_runtime PUBLIC KILN_VERSION="${PROJECT_VERSION}" KILN_SANITIZERS="${KILN_SANITIZERS}")

# Unoptimised, most of a file's time goes to these headers. A release build goes without, so a missing include shows.
if(KILN_SANITIZERS)
  target_precompile_headers(kiln_cache PRIVATE <algorithm> <chrono> <complex> <filesystem> <functional> <map> <memory>
                            <mutex> <set> <variant> <llvm/ADT/DenseMap.h> <llvm/ADT/SmallVector.h> <llvm/ADT/StringRef.h>)
  foreach(layer core codegen runtime)
    target_precompile_headers(kiln_${layer} REUSE_FROM kiln_cache)
  endforeach()
  # Most of the rest goes to instantiating the same templates. So local names must differ within a layer.
  set_target_properties(kiln_core kiln_cache kiln_codegen kiln_runtime PROPERTIES UNITY_BUILD ON
                        UNITY_BUILD_BATCH_SIZE 32)
  # This one configures fmt before it includes it.
  set_source_files_properties(core/text.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  # Unoptimised, switching between a block's threads takes longer than the kernels do.
  set_source_files_properties(runtime/cpu/grid.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
endif()

file(GLOB_RECURSE templates CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} templates/*.h)
file(GLOB_RECURSE generator CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} core/* codegen/* runtime/*_compiler.cpp)
set(embedded ${PROJECT_BINARY_DIR}/embedded_templates.cpp)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DTEMPLATES=${templates}" "-DGENERATOR=${generator}" -DOUTPUT=${embedded} -P cmake/embed.cmake
  DEPENDS ${templates} ${generator} cmake/embed.cmake
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Embedding the device templates"
  VERBATIM)
target_sources(kiln_codegen PRIVATE ${embedded})

add_library(kiln_internal STATIC ${layer_objects})
target_link_libraries(kiln_internal INTERFACE kiln_runtime)

add_library(kiln SHARED ${layer_objects})
add_library(kiln::kiln ALIAS kiln)
target_include_directories(kiln PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(kiln PUBLIC cxx_std_20)
target_link_libraries(kiln PRIVATE kiln_llvm Boost::context Threads::Threads ${CMAKE_DL_LIBS})
# A second copy of LLVM in the process, as Triton and JAX bring, must not see this one. And the library is never
# unloaded, since threads hold its destructors.
target_link_options(kiln PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(kiln PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
