# A build without optimisation spends most of its time in these headers.
function(kiln_precompile_layers)
  foreach(layer core codegen runtime)
    target_precompile_headers(kiln_${layer} PRIVATE <algorithm> <complex> <filesystem> <functional> <map> <memory> <mutex>
                              <optional> <set> <span> <variant> <vector> <fmt/core.h> <llvm/ADT/DenseMap.h>
                              <llvm/ADT/SmallVector.h> <llvm/ADT/StringRef.h>)
  endforeach()
  # This one configures fmt before it includes it.
  set_source_files_properties(${PROJECT_SOURCE_DIR}/core/text.cpp TARGET_DIRECTORY kiln_core
                              PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()
