cmake_minimum_required(VERSION 3.16)
project(ccverify-example LANGUAGES C)

find_package(ccverify 0.1 REQUIRED)
add_executable(example example.c)
target_link_libraries(example PRIVATE ccverify::ccverify)
