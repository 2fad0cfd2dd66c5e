file(GLOB parts CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/openapi/*.json)
cc_embed(cc_broker openapi.inc ${parts})
