add_executable(llm checkpoint.cpp main.cpp matrix.cpp model.cpp)
target_link_libraries(llm PRIVATE kiln::kiln nlohmann_json::nlohmann_json)
