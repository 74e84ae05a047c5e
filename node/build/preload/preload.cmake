# The library that `mesh build` preloads. hooks.c embeds it, so that mesh stays one file.
set(redirect_source ${CMAKE_CURRENT_LIST_DIR}/redirect.c)
add_library(mesh_redirect MODULE ${redirect_source}
  node/build/reach.c node/wrapper/environment.c node/wrapper/names.c)
target_link_libraries(mesh_redirect PRIVATE ${CMAKE_DL_LIBS})
# It is loaded into make and sh, which have no sanitizer runtime.
target_compile_options(mesh_redirect PRIVATE -fvisibility=hidden -fno-sanitize=all)
target_link_options(mesh_redirect PRIVATE -fno-sanitize=all -s)
set_target_properties(mesh_redirect PROPERTIES LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}>)

# Its exec functions must not replace libc's in mesh itself.
get_target_property(node_sources mesh_node SOURCES)
list(REMOVE_ITEM node_sources ${redirect_source})
set_target_properties(mesh_node PROPERTIES SOURCES "${node_sources}")

set(redirect_library ${PROJECT_BINARY_DIR}/libmesh_redirect.so)
add_dependencies(mesh_node mesh_redirect)
set_source_files_properties(node/build/hooks.c PROPERTIES
  OBJECT_DEPENDS ${redirect_library}
  COMPILE_DEFINITIONS REDIRECT_LIBRARY="${redirect_library}")
