set(bench ${PROJECT_SOURCE_DIR}/tools/bench)
kiln_test_program(bench_tests kiln_internal check_test.cpp ${bench}/check.cpp ${bench}/row_check.cpp ${bench}/trial.cpp)
kiln_test(bench bench_tests --gtest_brief=1)
