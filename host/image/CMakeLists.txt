# What the broker needs of images. It parses none of them.
add_library(cc_image_format STATIC base_cache.c description.c seal.c tool.c)
target_link_libraries(cc_image_format PUBLIC cc_link)

add_library(cc_image_oci STATIC digest.c manifest.c tar.c)
target_link_libraries(cc_image_oci PUBLIC cc_image_format archive)

add_library(cc_image_unpack STATIC
    unpack/bundle.c unpack/emit.c unpack/entry.c unpack/layer.c unpack/report.c unpack/spool.c
    unpack/tree.c unpack/unpack.c)
target_link_libraries(cc_image_unpack PUBLIC cc_image_oci)

add_executable(cc-unpack unpack/main.c)
target_link_libraries(cc-unpack PRIVATE cc_image_unpack)

add_library(cc_image STATIC base.c convert.c feed.c progress.c
    registry/challenge.c registry/credentials.c registry/pull.c registry/reference.c
    registry/session.c registry/transfer.c)
target_link_libraries(cc_image PUBLIC cc_image_oci cc_launcher curl)

if(NOT CC_SANITIZE AND NOT CC_FUZZ) # Those builds use the plain one's share folder.
    configure_file(base.recipe ${PROJECT_BINARY_DIR}/share/cc-sandbox/images/base.recipe COPYONLY)
endif()
