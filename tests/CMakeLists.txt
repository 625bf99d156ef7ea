find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Tests gain nothing from the optimiser, and would take minutes longer to build.
if(CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
  add_compile_options("SHELL:-U _FORTIFY_SOURCE")  # which requires the optimiser
  add_link_options(-fno-lto)
endif()

add_link_options(${fast_linker_flag})

add_subdirectory(fuzz)
add_compile_options(-O0)

# Builds the files that match `pattern` as one unity file, so that GoogleTest's headers are parsed,
# and its templates instantiated, only once. Further arguments are test properties.
function(add_suite name label pattern)
  add_executable(${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${pattern})
  add_unity_sources(${name} ${name} ${sources})
  target_link_libraries(${name} PRIVATE prws_daemon GTest::gmock_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES LABELS ${label} TIMEOUT 120 ${ARGN})
endfunction()

add_suite(concurrent_tests concurrent concurrent/*_test.cpp)
if(PRWS_SANITIZE STREQUAL "thread")
  # No concurrent test runs the WebStone client.
  set_target_properties(prws_webstone prws-webstone PROPERTIES EXCLUDE_FROM_ALL ON)
else()
  add_suite(unit_tests unit unit/*_test.cpp)
endif()
if(NOT PRWS_SANITIZE)
  # It replaces malloc, as the sanitizers do. It runs alone, because other tests' temporary
  # directories cause inotify events, which take a mutex.
  add_suite(hit_cost_test unit hit_cost_test.cpp RUN_SERIAL ON)
  add_subdirectory(layers)
endif()
