# Installs the tray's autostart entry. It runs at install time, when the prefix is known.
#
# Desktops read /etc/xdg/autostart and ~/.config/autostart, but nothing below /usr/local.
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
get_filename_component(program "${MESH_BINDIR}/mesh" ABSOLUTE BASE_DIR "${prefix}")
string(FIND "${prefix}/" "$ENV{HOME}/" home_at)
execute_process(COMMAND test -w /etc RESULT_VARIABLE etc_is_closed)

if(prefix MATCHES "^/(usr|opt)?(/|$)" AND (NOT etc_is_closed OR NOT "$ENV{DESTDIR}" STREQUAL ""))
  set(dir /etc/xdg/autostart)
elseif(home_at EQUAL 0 AND "$ENV{HOME}" MATCHES "^/.")
  set(dir "$ENV{HOME}/.config/autostart")
  if("$ENV{XDG_CONFIG_HOME}" MATCHES "^/")
    set(dir "$ENV{XDG_CONFIG_HOME}/autostart")
  endif()
else()
  set(dir "${prefix}/etc/xdg/autostart")
  message(STATUS "To start the tray at login, copy ${dir}/mesh-tray.desktop to /etc/xdg/autostart")
endif()

# A session's PATH need not hold the prefix.
file(READ "${CMAKE_CURRENT_LIST_DIR}/../../packaging/mesh-tray.desktop" entry)
string(REPLACE "\nTryExec=mesh" "\nTryExec=${program}" entry "${entry}")
if(program MATCHES " ")
  set(program "\"${program}\"")
endif()
string(REPLACE "\nExec=mesh" "\nExec=${program}" entry "${entry}")
file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/../../packaging/mesh-tray.desktop" DESTINATION "${dir}")
file(WRITE "$ENV{DESTDIR}${dir}/mesh-tray.desktop" "${entry}")
