# Installs the system service without enabling it. It runs at install time, when the prefix is known.
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
get_filename_component(program "${MESH_BINDIR}/mesh" ABSOLUTE BASE_DIR "${prefix}")
set(units "${prefix}/lib/systemd/system")

file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/mesh.sysusers" DESTINATION "${prefix}/lib/sysusers.d" RENAME mesh.conf)
file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/mesh.slice" DESTINATION "${units}")
file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/mesh.service.in" DESTINATION "${units}" RENAME mesh.service)
file(READ "${CMAKE_CURRENT_LIST_DIR}/mesh.service.in" unit)
string(REPLACE "%" "%%" program "${program}")
string(REPLACE [[@program@]] "${program}" unit "${unit}")
file(WRITE "$ENV{DESTDIR}${units}/mesh.service" "${unit}")
