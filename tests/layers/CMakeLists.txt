# Checks the table in cmake/libraries.cmake.

set(CMAKE_UNITY_BUILD OFF)
set(empty_main ${CMAKE_CURRENT_BINARY_DIR}/empty_main.cpp)
file(GENERATE OUTPUT ${empty_main} CONTENT "int main() {}\n")
add_library(empty_main OBJECT ${empty_main})
add_custom_target(link_layers ALL)

get_property(layers GLOBAL PROPERTY PRWS_LAYERS)
foreach(layer IN LISTS layers)
  # Links every object of the layer against only its declared dependencies, so that a reference to
  # any other layer is an undefined symbol.
  add_executable(link_${layer} $<TARGET_OBJECTS:empty_main>)
  target_link_libraries(link_${layer} PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,prws_${layer}>)
  set_target_properties(link_${layer} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(link_layers link_${layer})

  get_target_property(allowed_layers prws_${layer} PRWS_ALLOWED_LAYERS)
  add_test(NAME Layers.${layer}_includes_only_its_dependencies
           COMMAND ${CMAKE_COMMAND} -DLAYER=${layer} "-DALLOWED_LAYERS=${allowed_layers}"
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/check_includes.cmake
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
