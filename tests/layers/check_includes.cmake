# Fails if a file of LAYER includes a header from a layer that is not in ALLOWED_LAYERS. The linker
# cannot detect that for inline functions and templates. Run it from the project root.
cmake_minimum_required(VERSION 3.25)

file(GLOB_RECURSE files src/${LAYER}/*.[ch]pp include/prws/${LAYER}/*.hpp)
if(NOT files)
  message(FATAL_ERROR "layer ${LAYER} has no files under ${CMAKE_CURRENT_SOURCE_DIR}")
endif()
list(JOIN ALLOWED_LAYERS ", " allowed_text)
foreach(file IN LISTS files)
  file(STRINGS ${file} includes REGEX "^#include [<\"](prws|\\.\\.)/")
  foreach(include IN LISTS includes)
    string(REGEX MATCH "/([^/]+)/" match "${include}")
    if(NOT CMAKE_MATCH_1 IN_LIST ALLOWED_LAYERS)
      message(SEND_ERROR "${file}: ${include}: layer ${LAYER} may include only ${allowed_text}")
    endif()
  endforeach()
endforeach()
