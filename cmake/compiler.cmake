# Compiler and linker flags for each kind of build.

add_compile_options(-Wall -Wextra $<$<BOOL:${PRWS_WERROR}>:-Werror> -fstack-protector-strong
                    -fno-plt)
# GCC treats the sources of a unity build as headers.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
add_link_options(-Wl,-z,relro,-z,now,--as-needed)

if(PRWS_SANITIZE)
  # As a PIE, a sanitized binary would apply some 400,000 relocations at every start.
  add_compile_options(-fno-pie)
  add_link_options(-no-pie)
else()
  add_compile_options(-fPIE)
  add_link_options(-pie)
endif()

# mold is optional, and links only binaries that are not shipped.
include(CheckLinkerFlag)
if(PRWS_TESTS)
  check_linker_flag(CXX -fuse-ld=mold PRWS_HAS_MOLD)
endif()
set(fast_linker_flag $<$<BOOL:${PRWS_HAS_MOLD}>:-fuse-ld=mold>)

if(PRWS_SANITIZE)
  add_compile_options(-Og -g1 -fsanitize=${PRWS_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${PRWS_SANITIZE} ${fast_linker_flag})
  add_compile_definitions(PRWS_SANITIZED)
  # At -Og, GCC gives a false one in Beast. The release build keeps this warning.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
elseif(CMAKE_BUILD_TYPE STREQUAL "Release")
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
  # The prefix maps keep the source and build paths out of the binary, so that it is reproducible.
  # Link-time optimisation generates code, so the linker needs these flags too.
  set(release_flags -g1 -fstack-clash-protection -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.
                    -ffile-prefix-map=${PROJECT_BINARY_DIR}=build)
  add_compile_options(${release_flags} -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
  add_link_options(${release_flags} -Wl,--build-id)
endif()

# scripts/build-pgo runs both phases in one build directory, because GCC matches a profile to an
# object file by its path.
set(profile_directory ${PROJECT_BINARY_DIR}/profile)
if(PRWS_PGO STREQUAL "generate")
  set(pgo_flags -fprofile-generate=${profile_directory} -fprofile-update=atomic)
  add_link_options(-fprofile-generate)
elseif(PRWS_PGO STREQUAL "use")
  if(NOT EXISTS ${profile_directory})
    message(FATAL_ERROR "PRWS_PGO=use needs a profile in ${profile_directory}: run scripts/build-pgo")
  endif()
  set(pgo_flags -fprofile-use=${profile_directory} -fprofile-partial-training -fprofile-correction)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    # Otherwise copies of the sizes seen in training become `rep movs`, which is slower.
    list(APPEND pgo_flags -mstringop-strategy=libcall)
    # SLP loads two fields as one vector, which stalls when they were just stored separately.
    list(APPEND pgo_flags -fno-tree-slp-vectorize)
  endif()
  # By default, code outside the hottest 99% of the counts is optimised for size.
  add_link_options(--param=hot-bb-count-ws-permille=999)
elseif(PRWS_PGO)
  message(FATAL_ERROR "PRWS_PGO is ${PRWS_PGO}; expected OFF, generate or use")
endif()

# For a target of a sanitizer build. Targets with the same `level` share one precompiled header.
function(compile_with_precompiled_header target level)
  set(provider precompiled_header${level})
  if(NOT TARGET ${provider})
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
    add_library(${provider} OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
    target_link_libraries(${provider} PRIVATE prws_headers)
    target_compile_options(${provider} PRIVATE ${level})
    target_precompile_headers(${provider} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp)
  endif()
  target_compile_options(${target} PRIVATE ${level})
  target_precompile_headers(${target} REUSE_FROM ${provider})
endfunction()

# For a target that requests run through.
function(optimize_for_speed target)
  target_compile_options(${target} PRIVATE ${pgo_flags})
  if(PRWS_SANITIZE)
    compile_with_precompiled_header(${target} -Og)
  elseif(PRWS_TESTS AND CMAKE_INTERPROCEDURAL_OPTIMIZATION)
    # Keeps machine code in the objects too, so that tests link without link-time optimisation.
    target_compile_options(${target} PRIVATE -ffat-lto-objects)
  endif()
endfunction()

# For a target that no request runs through. An executable still links with link-time optimisation.
function(optimize_for_build_time target)
  if(PRWS_SANITIZE)
    # -Og doubles Clang's compile time. Every start, reload and `set` in the system tests runs
    # prws_config, so there it saves more time than it costs.
    if(target STREQUAL "prws_config")
      compile_with_precompiled_header(${target} -Og)
    else()
      compile_with_precompiled_header(${target} -O0)
    endif()
    if(target STREQUAL "prws")
      # The linker keeps the first copy of each inline function, so optimised libraries come first.
      set(archives config files routing server stages)
      list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:prws_\\0>")
      target_link_options(prws PRIVATE -Wl,--whole-archive ${archives} -Wl,--no-whole-archive)
    endif()
  elseif(CMAKE_INTERPROCEDURAL_OPTIMIZATION)
    target_compile_options(${target} PRIVATE -O1 -fno-lto)
  endif()
endfunction()

# Adds sources to a target, as one unity file named after `group`. Clang's static analyser examines
# the parts of a unity file only if the file's name contains "UnifiedSource".
function(add_unity_sources target group)
  target_sources(${target} PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP UnifiedSource_${group})
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP
      UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
endfunction()
