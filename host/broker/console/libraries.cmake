# The page's files, and their names in the same order.
file(GLOB page CONFIGURE_DEPENDS console/page/*.css console/page/*.html console/page/*.js
    console/page/*.svg)
cc_embed(cc_broker console_files.inc ${page})
list(TRANSFORM page REPLACE ".*/(.*)" "\"\\1\"")
list(JOIN page ",\n" names)
file(CONFIGURE OUTPUT console_names.inc CONTENT "${names}\n" @ONLY)
