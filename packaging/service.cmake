# Installs the system service, without enabling it, and the sandbox's program. It runs at install
# time, when the prefix is known.
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
get_filename_component(program "${MESH_BINDIR}/mesh" ABSOLUTE BASE_DIR "${prefix}")
set(units "${prefix}/lib/systemd/system")

file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/mesh.sysusers" DESTINATION "${prefix}/lib/sysusers.d" RENAME mesh.conf)
file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/mesh.slice" DESTINATION "${units}")
file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/mesh-input.socket" DESTINATION "${units}")

function(install_unit name placeholder path)
  file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/${name}.in" DESTINATION "${units}" RENAME ${name})
  file(READ "${CMAKE_CURRENT_LIST_DIR}/${name}.in" unit)
  string(REPLACE "%" "%%" path "${path}")
  string(REPLACE "${placeholder}" "${path}" unit "${unit}")
  file(WRITE "$ENV{DESTDIR}${units}/${name}" "${unit}")
  set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
endfunction()

install_unit(mesh.service [[@program@]] "${program}")
install_unit(mesh-input@.service [[@helper@]] "${prefix}/lib/mesh/mesh-input")

# The path that the AppArmor profile names. Copied from the installed program, which may be stripped.
get_filename_component(installed "$ENV{DESTDIR}${program}" REALPATH)
get_filename_component(bin "${program}" DIRECTORY)
file(REMOVE "$ENV{DESTDIR}${program}-sandbox")
file(INSTALL "${installed}" DESTINATION "${bin}" RENAME mesh-sandbox USE_SOURCE_PERMISSIONS)
