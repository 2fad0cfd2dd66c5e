# What `cmake --install` lays out, by component: verifier, attest, launcher and sandbox.
# The result can be moved: programs find each other and the guest from their own folder.
set(cc_deploy ${PROJECT_SOURCE_DIR}/host/deploy)
set(cc_private_libraries lib/cc-sandbox)

# A build against the tpm2-tss in the user's cache must not load it from there once installed, since
# that user could then change what root runs. Each component gets a copy.
function(cc_install_tss2 file component)
    if(NOT TSS2_UNPACKED_FOLDER)
        return()
    endif()
    file(GLOB libraries ${TSS2_UNPACKED_FOLDER}/libtss2-*.so.*)
    if(component MATCHES "verifier|launcher")
        list(FILTER libraries INCLUDE REGEX "/libtss2-mu")
    endif()
    install(FILES ${libraries} DESTINATION ${cc_private_libraries} COMPONENT ${component})
    cmake_path(GET file PARENT_PATH folder)
    cmake_path(RELATIVE_PATH cc_private_libraries BASE_DIRECTORY ${folder} OUTPUT_VARIABLE relative)
    install(CODE "set(installed \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${file}\")
                  file(RPATH_SET FILE \"\${installed}\" NEW_RPATH \"\\\$ORIGIN/${relative}\")"
            COMPONENT ${component})
endfunction()

# cc_install_program(NAME COMPONENT [SUMMARY]). One that users run has a summary, and gets a manual
# page and shell completion.
function(cc_install_program name component)
    install(TARGETS ${name} DESTINATION bin COMPONENT ${component})
    cc_install_tss2(bin/${name} ${component})
    if(ARGC EQUAL 2 OR CC_SANITIZE OR CC_FUZZ OR CC_THREAD_SANITIZE)
        return()
    endif()
    set(page ${PROJECT_BINARY_DIR}/${name}.1)
    add_custom_command(OUTPUT ${page} DEPENDS ${name} ${PROJECT_SOURCE_DIR}/ci/write-manual
        COMMAND ${PROJECT_SOURCE_DIR}/ci/write-manual $<TARGET_FILE:${name}> ${ARGV2} ${page} VERBATIM)
    add_custom_target(${name}-manual ALL DEPENDS ${page})
    install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT ${component})
    install(FILES ${cc_deploy}/completion/cc-sandbox.bash RENAME ${name}
            DESTINATION share/bash-completion/completions COMPONENT ${component})
endfunction()

cc_install_program(cc-verify verifier "check the attestation evidence of a confidential VM")
cc_install_tss2(${CMAKE_INSTALL_LIBDIR}/libccverify.so.${PROJECT_VERSION} verifier)
if(CC_VERIFY_ONLY)
    return()
endif()

cc_install_program(cc-attest attest "collect evidence and fetch secrets in a confidential VM")
cc_install_program(cc-launch launcher "run one confidential microVM for a broker")
cc_install_program(cc-sandbox sandbox "run code in attested confidential microVMs")
cc_install_program(cc-broker sandbox "attest sandboxes and broker their credentials")
cc_install_program(cc-load sandbox "measure how many attested sandboxes a broker holds")
cc_install_program(cc-master-key sandbox)
cc_install_program(cc-unpack sandbox)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME sandbox)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/cc-sandbox/ DESTINATION share/cc-sandbox
        USE_SOURCE_PERMISSIONS)
install(DIRECTORY docs examples DESTINATION share/doc/cc-sandbox USE_SOURCE_PERMISSIONS
        PATTERN node_modules EXCLUDE)
install(FILES README.md SECURITY.md CONTRIBUTING.md LICENSE DESTINATION share/doc/cc-sandbox)
install(FILES ${cc_deploy}/systemd/local-guests.conf DESTINATION share/cc-sandbox)
install(FILES ${cc_deploy}/nomad-job.json ${cc_deploy}/nomad-policy.hcl DESTINATION share/cc-sandbox)
install(FILES ${cc_deploy}/nomad-host.hcl DESTINATION share/cc-sandbox COMPONENT launcher)
install(FILES ${cc_deploy}/systemd/sysusers.conf RENAME cc-sandbox.conf DESTINATION lib/sysusers.d)
install(CODE "set(bindir \"\${CMAKE_INSTALL_PREFIX}/bin\")
    configure_file(\"${cc_deploy}/systemd/cc-broker.service.in\"
                   \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/lib/systemd/system/cc-broker.service\" @ONLY)")
