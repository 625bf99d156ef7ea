# The contents of `cmake --install` and of the .deb. The .deb needs the prefix /usr, as in the pgo preset.

set(CPACK_PACKAGE_CONTACT "The prws authors <prws@example.org>" CACHE STRING "The maintainer of the .deb")

configure_file(packaging/prws.service.in prws.service @ONLY)

install(TARGETS prws prws-webstone)
install(FILES ${CMAKE_BINARY_DIR}/prws.service packaging/prws.socket DESTINATION lib/systemd/system)
install(FILES packaging/completion.bash RENAME prws
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs conf DESTINATION ${CMAKE_INSTALL_DOCDIR})

# Debian requires the highest compression level, and no timestamp in the gzip header.
function(install_compressed source name directory)
  set(compressed ${CMAKE_BINARY_DIR}/packaging/${name}.gz)
  configure_file(${source} packaging/${name} @ONLY)
  execute_process(COMMAND gzip --best --no-name INPUT_FILE ${CMAKE_BINARY_DIR}/packaging/${name}
                  OUTPUT_FILE ${compressed} COMMAND_ERROR_IS_FATAL ANY)
  install(FILES ${compressed} DESTINATION ${directory})
endfunction()
install_compressed(packaging/prws.1 prws.1 ${CMAKE_INSTALL_MANDIR}/man1)
install_compressed(packaging/prws-webstone.1 prws-webstone.1 ${CMAKE_INSTALL_MANDIR}/man1)
install_compressed(packaging/changelog.in changelog ${CMAKE_INSTALL_DOCDIR})

# A second install does not overwrite an edited file.
function(install_unless_present source directory name)
  install(CODE "
    set(directory \"${directory}\")
    if(NOT IS_ABSOLUTE \"\${directory}\")
      set(directory \"\${CMAKE_INSTALL_PREFIX}/\${directory}\")
    endif()
    if(NOT EXISTS \"\$ENV{DESTDIR}\${directory}/${name}\")
      file(INSTALL \"${CMAKE_SOURCE_DIR}/${source}\" DESTINATION \"\${directory}\" RENAME ${name})
    endif()")
endfunction()
set(etc ${CMAKE_INSTALL_SYSCONFDIR})
if(CMAKE_INSTALL_PREFIX STREQUAL "/usr")
  set(etc ${CMAKE_INSTALL_FULL_SYSCONFDIR})
endif()
install_unless_present(conf/prws.toml ${etc}/prws prws.toml)
install_unless_present(packaging/logrotate ${etc}/logrotate.d prws)

set(CPACK_GENERATOR DEB)
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
    WORLD_READ WORLD_EXECUTE)  # whatever the umask is
set(CPACK_DEBIAN_DEBUGINFO_PACKAGE ON)  # moves the debug symbols into prws-dbgsym
set(CPACK_PACKAGE_DESCRIPTION "Serves files and forwards requests over HTTP/1.1, HTTPS and HTTP/2, through
a pipeline of stages that can be monitored and resized while it runs.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION httpd)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, logrotate")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_SOURCE_DIR}/packaging/debian/*)
include(CPack)
