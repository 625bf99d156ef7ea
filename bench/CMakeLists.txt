find_package(benchmark CONFIG REQUIRED)
set(CMAKE_UNITY_BUILD OFF)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE prws_daemon)
  # That one is a server with its own main(). tests/system/test_bench.py runs it.
  if(NOT name STREQUAL "locked_cache")
    target_link_libraries(bench_${name} PRIVATE benchmark::benchmark_main)
    add_test(NAME bench_${name}_runs COMMAND bench_${name} --benchmark_min_time=0.01)
    set_tests_properties(bench_${name}_runs PROPERTIES LABELS bench TIMEOUT 120
                         FAIL_REGULAR_EXPRESSION "ERROR OCCURRED")
  endif()
endforeach()

# The targets that bench/run needs.
add_custom_target(benchmarks DEPENDS prws prws-webstone bench_locked_cache bench_no_kernel bench_pipetest)

# bench/race/race compiles these itself. The targets give clang-tidy a compile command.
add_executable(floor EXCLUDE_FROM_ALL race/floor.cpp)
add_executable(relay EXCLUDE_FROM_ALL race/relay.cpp)
