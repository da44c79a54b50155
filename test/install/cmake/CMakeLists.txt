# SPDX-License-Identifier: BSD-3-Clause
cmake_minimum_required(VERSION 3.12)
project(hello C CXX)

find_package(PkgConfig REQUIRED)
pkg_check_modules(weft REQUIRED IMPORTED_TARGET weft)
add_executable(hello-c hello.c)
add_executable(hello hello.cpp)
target_compile_features(hello PRIVATE cxx_std_20)
target_link_libraries(hello-c PkgConfig::weft)
target_link_libraries(hello PkgConfig::weft)
