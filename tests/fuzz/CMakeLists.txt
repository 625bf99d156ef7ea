add_custom_target(fuzzers)

foreach(name admin codings path proxy ranges request)
  if(PRWS_SANITIZE MATCHES fuzzer)
    add_executable(fuzz_${name} ${name}.cpp)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    # Never built. This tells clang-tidy how to read it.
    add_library(fuzz_${name} OBJECT EXCLUDE_FROM_ALL ${name}.cpp)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE prws_daemon)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
