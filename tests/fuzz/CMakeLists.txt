# libFuzzer targets for the parsers that kiln wrote. Only the `fuzz` preset builds them; lint reads their flags here.
file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzzer.cpp)
if(NOT KILN_SANITIZERS MATCHES fuzzer)
  add_library(fuzzer_sources OBJECT EXCLUDE_FROM_ALL ${fuzzers} exercise.cpp)
  target_link_libraries(fuzzer_sources PRIVATE kiln_codegen)
  return()
endif()

# Without optimisation, tracing each comparison costs more than it finds; words.dict stands in for it.
foreach(layer core codegen)
  target_compile_options(kiln_${layer} PRIVATE -fno-sanitize-coverage=trace-cmp,stack-depth,indirect-calls)
endforeach()
add_library(fuzzed_layers STATIC exercise.cpp ${PROJECT_SOURCE_DIR}/cache/entry_format.cpp $<TARGET_OBJECTS:kiln_core>)
target_link_libraries(fuzzed_layers PUBLIC kiln_codegen)

# Inputs for each, chosen to take a few seconds.
set(runs_device 20000)
set(runs_operand 20000)
set(runs_entry 50000)
set(runs_signature 5000)
set(runs_body 500)
set(runs_manifest 5000)

add_custom_target(fuzzers)
foreach(source IN LISTS fuzzers)
  string(REGEX REPLACE ".*/(.*)_fuzzer.cpp" "\\1" name ${source})
  add_executable(${name}_fuzzer ${source})
  target_link_libraries(${name}_fuzzer PRIVATE fuzzed_layers)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name}_fuzzer)
  kiln_test(fuzz.${name} bash ${CMAKE_CURRENT_SOURCE_DIR}/run $<TARGET_FILE:${name}_fuzzer> ${runs_${name}} LABELS fuzz)
endforeach()
