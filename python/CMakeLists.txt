# The Python package, as scikit-build-core builds it. The module holds its own copy of kiln, and exports none of it.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

kiln_sources(sources src)
# nanobind would optimise for size, which slows every warm call.
nanobind_add_module(_kiln NB_DOMAIN kiln NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_link_libraries(_kiln PRIVATE kiln_internal)
target_link_options(_kiln PRIVATE LINKER:--exclude-libs,ALL LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# nanobind's headers take longer to compile than any one of these files.
set_target_properties(_kiln PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# The stubs are read off the module, whose ops are read off the op tables. To stubgen, index_fill_ is a private name.
nanobind_add_stub(kiln_stubs MODULE _kiln OUTPUT _kiln.pyi PYTHON_PATH $<TARGET_FILE_DIR:_kiln> DEPENDS _kiln
                  INCLUDE_PRIVATE PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt)

install(TARGETS _kiln kernel-cache DESTINATION kiln)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_kiln.pyi DESTINATION kiln)

kiln_add_notice(nanobind BSD-3-Clause ${NB_DIR}/include/nanobind/nanobind.h ${NB_DIR}/../nanobind-*.dist-info/licenses/LICENSE)
file(READ ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h header)
string(REGEX REPLACE "\\*/.*" "*/\n" notice "${header}")
file(WRITE ${kiln_notices}/robin-map.txt "${notice}")
install(DIRECTORY ${kiln_notices}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
