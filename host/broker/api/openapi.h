/* The API's OpenAPI 3.1 document: the parts in docs/openapi, and from the route tables who may
 * call each operation, which is its `x-cc-access`. A route that no part describes is listed with
 * `x-cc-undescribed`. */
#ifndef CC_BROKER_OPENAPI_H
#define CC_BROKER_OPENAPI_H

#include "common/json.h"

CC_MUST_USE bool cc_openapi_build(json_t **out, cc_error *err);

#endif
