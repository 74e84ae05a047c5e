# Installs the settings, the firewalls' profiles and the compiler symlinks. It runs at install time, when
# the prefix is known.
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
get_filename_component(program "${MESH_BINDIR}/mesh" ABSOLUTE BASE_DIR "${prefix}")
execute_process(COMMAND test -w /etc RESULT_VARIABLE etc_is_closed)

if(prefix MATCHES "^/(usr|opt)?(/|$)" AND (NOT etc_is_closed OR NOT "$ENV{DESTDIR}" STREQUAL ""))
  set(etc /etc)
else()
  set(etc "${prefix}/etc")
endif()

# The administrator may have edited it.
function(install_once source dir name)
  if(NOT EXISTS "$ENV{DESTDIR}${dir}/${name}")
    file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/${source}" DESTINATION "${dir}" RENAME ${name})
  endif()
endfunction()

install_once(mesh.conf "${etc}/mesh" mesh.conf)
install_once(mesh.ufw "${etc}/ufw/applications.d" mesh)

# firewalld reads /usr/lib/firewalld and /etc/firewalld, and nothing below /usr/local.
if(prefix MATCHES "^/usr/?$")
  file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/mesh.firewalld.xml"
    DESTINATION /usr/lib/firewalld/services RENAME mesh.xml)
else()
  install_once(mesh.firewalld.xml "${etc}/firewalld/services" mesh.xml)
endif()

# With DESTDIR the files are meant for another machine, which has compilers of its own.
if("$ENV{DESTDIR}" STREQUAL "")
  execute_process(COMMAND "${prefix}/lib/mesh/update-links" "${program}" RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "Cannot make the symlinks in ${prefix}/lib/mesh/bin")
  endif()
endif()
