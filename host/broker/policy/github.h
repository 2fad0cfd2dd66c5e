/* The GitHub preset: git over HTTP and the REST API, within some repositories. See preset.h. */
#ifndef CC_BROKER_POLICY_GITHUB_H
#define CC_BROKER_POLICY_GITHUB_H

#include "common/json.h"

CC_MUST_USE bool cc_github_check_preset(json_t *preset, cc_error *err);
CC_MUST_USE bool cc_github_check_request(const json_t *preset, const char *method, const char *path,
                                         bool *check_body, cc_error *err);
CC_MUST_USE bool cc_github_check_push(const json_t *preset, cc_bytes start, bool *enough,
                                      cc_error *err);

#endif
