/* Host names and URL paths in the one spelling that rules are matched against. Pure functions. */
#ifndef CC_BROKER_POLICY_NAMES_H
#define CC_BROKER_POLICY_NAMES_H

#include "common/buffer.h"

#define CC_HOST_SIZE 254
#define CC_URL_PATH_MAX 8192

/* Lower case and without a final dot or brackets; an address in its usual form. Refuses what is
 * neither a DNS name nor an address, and what a resolver might take for one, such as 0x7f.1. */
CC_MUST_USE bool cc_host_normalise(const char *text, char out[CC_HOST_SIZE], cc_error *err);

/* The same for a pattern: a host, *.NAME (any depth below NAME, not NAME), * or an address range.
 */
CC_MUST_USE bool cc_host_pattern_normalise(const char *text, char out[CC_HOST_SIZE], cc_error *err);
bool cc_host_matches(const char *pattern, const char *host);

/* Appends a request's path (without its query) with needless escapes undone. Send on this, not the
 * original. Refuses a path that servers read in different ways: one with a . or .. segment however
 * it is spelt, a backslash, a control character, a bad escape, or an empty segment. */
CC_MUST_USE bool cc_path_normalise(cc_bytes path, cc_buffer *out, cc_error *err);

/* Whether `path` is `prefix` or below it, by whole segments. A segment * stands for any one. */
bool cc_path_is_under(const char *prefix, const char *path);

/* The same in the widest reading that any server has, for rules that deny: whatever the case, with
 * all escapes undone, and with ;parameters and a .suffix of the last segment ignored. */
bool cc_path_may_be_under(const char *prefix, const char *path);

#endif
