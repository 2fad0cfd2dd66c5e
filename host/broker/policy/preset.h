/* What a well-known service's credential may be used for (docs/access-policy.md). Pure functions.
 *
 * A preset is {"name": "github" | "npm" | "anthropic" | "openai"}. GitHub's also has
 * "repositories" (OWNER/NAME or OWNER/ and a star) and "refs" (those that may be pushed; none by
 * default), and npm's "publish". The secret's owner says which hosts it is bound to; the preset
 * holds on all of them. */
#ifndef CC_BROKER_POLICY_PRESET_H
#define CC_BROKER_POLICY_PRESET_H

#include "common/json.h"

/* Checks a preset that a user gave. *hosts gets an array of the service's usual host names. */
CC_MUST_USE bool cc_preset_check(json_t *preset, json_t **hosts, cc_error *err);

/* Fails with CC_ERR_UNTRUSTED and a message for the agent. `path` is from cc_path_normalise().
 * If *check_body is set, nothing may be sent before cc_preset_check_body() has passed. */
CC_MUST_USE bool cc_preset_check_request(const json_t *preset, const char *method, const char *path,
                                         bool *check_body, cc_error *err);

#define CC_PRESET_BODY_MAX ((size_t)256 << 10)

/* Judges the start of such a body, without any content coding (refuse one, or undo it). *enough is
 * false if more is needed: call again with more, up to CC_PRESET_BODY_MAX. A body that ends before
 * *enough is set must be refused. */
CC_MUST_USE bool cc_preset_check_body(const json_t *preset, cc_bytes start, bool *enough,
                                      cc_error *err);

#endif
