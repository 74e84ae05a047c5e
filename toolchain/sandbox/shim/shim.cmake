# The library that sandboxes preload. memo.c embeds it.
set(shortcut_source ${CMAKE_CURRENT_LIST_DIR}/shortcut.c)
add_library(mesh_shortcut MODULE ${shortcut_source})
target_compile_options(mesh_shortcut PRIVATE
  -fno-sanitize=all -fno-stack-protector -U_FORTIFY_SOURCE -fno-delete-null-pointer-checks
  -Wno-nonnull-compare -Wno-unknown-warning-option -Wno-pointer-bool-conversion)
target_link_options(mesh_shortcut PRIVATE
  -fno-sanitize=all -nostdlib -s -Wl,--hash-style=both,-z,noseparate-code,-z,norelro)
set_target_properties(mesh_shortcut PROPERTIES LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}>)

# Its functions must not replace libc's in mesh itself.
get_target_property(toolchain_sources mesh_toolchain SOURCES)
list(REMOVE_ITEM toolchain_sources ${shortcut_source})
set_target_properties(mesh_toolchain PROPERTIES SOURCES "${toolchain_sources}")

set(shortcut_library ${PROJECT_BINARY_DIR}/libmesh_shortcut.so)
add_dependencies(mesh_toolchain mesh_shortcut)
set_source_files_properties(toolchain/sandbox/memo.c PROPERTIES
  OBJECT_DEPENDS ${shortcut_library}
  COMPILE_DEFINITIONS SHORTCUT_BUILT="${shortcut_library}")
