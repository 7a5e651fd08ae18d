set(bench ${PROJECT_SOURCE_DIR}/tools/bench)
kiln_test_program(bench_tests kiln_internal check_test.cpp ${bench}/check.cpp ${bench}/row_check.cpp ${bench}/trial.cpp
  ${bench}/example_kernels.cpp ${bench}/expression_rows.cpp ${bench}/table_variants.cpp ${bench}/user_rows.cpp)
kiln_test(bench bench_tests --gtest_brief=1)
