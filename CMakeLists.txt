cmake_minimum_required(VERSION 3.25)
project(prws VERSION 0.1.0 DESCRIPTION "Pipelined web server and reverse proxy" LANGUAGES CXX)

option(PRWS_TESTS "Build the tests" OFF)
option(PRWS_BENCH "Build the benchmarks" OFF)
option(PRWS_WERROR "Treat warnings as errors" OFF)
set(PRWS_SANITIZE "" CACHE STRING "Value for -fsanitize, such as address,undefined")
set(PRWS_PGO OFF CACHE STRING "Phase of profile-guided optimisation: OFF, generate or use")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each directory as one translation unit")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

include(cmake/compiler.cmake)
include(GNUInstallDirs)

find_package(Boost 1.81 CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(Threads REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(C_LIBRARIES REQUIRED IMPORTED_TARGET libbrotlidec libbrotlienc libcrypt libdeflate
                  libnghttp2 libsystemd liburing libxxhash libzstd zlib)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
# Its -pthread changes nothing with this C library, but would not match the precompiled headers.
set_property(TARGET PkgConfig::RE2 PROPERTY INTERFACE_COMPILE_OPTIONS "")

# Debian's 1.52 has these backported, so the version number does not tell.
include(CheckCXXSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::C_LIBRARIES)
check_cxx_symbol_exists(nghttp2_option_set_max_continuations nghttp2/nghttp2.h NGHTTP2_HAS_LIMITS)
if(NOT NGHTTP2_HAS_LIMITS)
  message(FATAL_ERROR "nghttp2 lacks its limits on resets and CONTINUATION frames: update it")
endif()

add_library(prws_headers INTERFACE)
target_include_directories(prws_headers INTERFACE include)
target_compile_definitions(prws_headers INTERFACE PRWS_VERSION="${PROJECT_VERSION}")
target_link_libraries(prws_headers INTERFACE Boost::headers fmt::fmt Threads::Threads)

include(cmake/libraries.cmake)

add_executable(prws src/main.cpp)
target_link_libraries(prws PRIVATE prws_daemon CLI11::CLI11)
target_compile_definitions(prws PRIVATE PRWS_SYSCONFDIR="${CMAKE_INSTALL_FULL_SYSCONFDIR}")
optimize_for_build_time(prws)

add_executable(prws-webstone src/webstone_main.cpp)
target_link_libraries(prws-webstone PRIVATE prws_webstone CLI11::CLI11)
optimize_for_build_time(prws-webstone)
set_target_properties(prws prws-webstone PROPERTIES UNITY_BUILD OFF)  # each has one source

include(packaging/install.cmake)

enable_testing()
if(PRWS_TESTS)
  add_subdirectory(tests)
endif()
if(PRWS_BENCH)
  add_subdirectory(bench)
endif()
