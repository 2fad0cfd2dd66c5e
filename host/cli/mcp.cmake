cc_embed(cc-sandbox mcp_tools.inc ${CMAKE_CURRENT_SOURCE_DIR}/mcp/tools.json)
