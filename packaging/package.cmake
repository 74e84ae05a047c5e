# What is installed beside the program, and the Debian package of it all.
set(packaging ${CMAKE_CURRENT_LIST_DIR})
set(changelog ${packaging}/debian/changelog)

add_custom_command(OUTPUT mesh.1.gz
  COMMAND ${packaging}/make-manual mesh.1.gz ${PROJECT_VERSION}
  DEPENDS ${PROJECT_SOURCE_DIR}/docs/reference.md ${packaging}/make-manual ${packaging}/mesh.1.in
  VERBATIM)
add_custom_command(OUTPUT changelog.gz
  COMMAND gzip -9n < ${changelog} > changelog.gz DEPENDS ${changelog} VERBATIM)
add_custom_target(manual ALL DEPENDS mesh.1.gz changelog.gz)
add_dependencies(manual mesh) # scripts/install and scripts/package build only this target
install(FILES ${PROJECT_BINARY_DIR}/changelog.gz TYPE DOC)
install(FILES ${PROJECT_BINARY_DIR}/mesh.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

install(FILES ${packaging}/completion.bash
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME mesh)
install(PROGRAMS ${packaging}/update-links DESTINATION lib/mesh)
install(CODE "set(MESH_BINDIR \"${CMAKE_INSTALL_BINDIR}\")" SCRIPT ${packaging}/system.cmake)

install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
if(MESH_STATIC_LIBS)
  # These are part of the program, so their notices go with it.
  foreach(library libuv1 libsodium libmbedtls libmsgpack libmsgpack-c libzstd libseccomp
      libjansson)
    install(FILES /usr/share/doc/${library}-dev/copyright OPTIONAL
      DESTINATION ${CMAKE_INSTALL_DOCDIR}/libraries RENAME ${library})
  endforeach()
  install(FILES ${packaging}/debian/lintian-overrides
    DESTINATION ${CMAKE_INSTALL_DATADIR}/lintian/overrides RENAME mesh)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
file(STRINGS ${changelog} signature REGEX "^ -- " LIMIT_COUNT 1)
string(REGEX REPLACE "^ -- (.*>).*" "\\1" CPACK_PACKAGE_CONTACT "${signature}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${changelog})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "turns a room of Linux PCs into one build machine")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "The PCs find each other with no server and no host list, and idle cores take C
and C++ compiles from whoever is building. The objects are byte for byte those
of the plain compiler, and a PC needs no compiler to lend.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS passwd)
# Loaded at run time, to notice the owner and to show the tray.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libsystemd0, libxcb1, libwayland-client0")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, gcc | clang, make, openssh-client")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles triggers postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${packaging}/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
