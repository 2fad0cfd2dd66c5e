# libccverify as it is installed: both forms export the API of <cc/verify.h> and nothing else.
include(CMakePackageConfigHelpers)

add_library(ccverify_shared SHARED $<TARGET_OBJECTS:ccverify>)
target_link_libraries(ccverify_shared PRIVATE ccverify)
target_include_directories(ccverify_shared INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(ccverify_shared PROPERTIES
    OUTPUT_NAME ccverify EXPORT_NAME ccverify VERSION ${PROJECT_VERSION} SOVERSION 0)

# Visibility means nothing in an archive, so its objects become one, whose hidden symbols are local.
set(archive ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libccverify.a)
add_custom_command(OUTPUT ${archive}
    COMMAND ${CMAKE_LINKER} -r -o ccverify.o --whole-archive $<TARGET_FILE:ccverify>
            --no-whole-archive $<TARGET_FILE:cc_common>
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ccverify.o
    COMMAND ${CMAKE_AR} rcsD ${archive} ccverify.o
    DEPENDS ccverify cc_common)
add_custom_target(ccverify_static ALL DEPENDS ${archive})

# Paths in the pkg-config file are relative to it, so that the prefix can be chosen at install time.
set(pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${pkgconfig}
           OUTPUT_VARIABLE includes_from_pkgconfig)
configure_file(ccverify.pc.in ccverify.pc @ONLY)
write_basic_package_version_file(ccverifyConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME verifier)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/ccverify)
install(TARGETS ccverify_shared EXPORT ccverify)
install(FILES ${archive} TYPE LIB)
install(FILES ${PROJECT_SOURCE_DIR}/include/cc/error.h ${PROJECT_SOURCE_DIR}/include/cc/verify.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/cc)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ccverify.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(EXPORT ccverify NAMESPACE ccverify:: FILE ccverifyConfig.cmake DESTINATION ${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ccverifyConfigVersion.cmake DESTINATION ${package})

# Only compiled here, so that it is linted. example/CMakeLists.txt is a project of its own.
add_library(ccverify_example OBJECT example/example.c)
