/* The subset of JSON Schema that tools' arguments are checked against (docs/tool-schemas.md).
 * Nothing is ever fetched. A compiled schema does not change, so any thread may use it. */
#ifndef CC_BROKER_TOOLS_SCHEMA_H
#define CC_BROKER_TOOLS_SCHEMA_H

#include "common/json.h"

typedef struct cc_schema cc_schema;

/* Keeps a reference to `document`, which must not change. A keyword outside the subset, or a $ref
 * that leaves the document, is CC_ERR_USAGE, and the message says where it is. */
CC_MUST_USE bool cc_schema_compile(json_t *document, cc_schema **out, cc_error *err);
void cc_schema_free(cc_schema *schema);
CC_DEFINE_DROP(cc_schema, cc_schema_free)

/* A value that does not fit is CC_ERR_USAGE: the message names the member and what is expected,
 * and quotes no value. One that takes too long to judge is CC_ERR_LIMIT. */
CC_MUST_USE bool cc_schema_validate(const cc_schema *schema, json_t *value, cc_error *err);

#endif
