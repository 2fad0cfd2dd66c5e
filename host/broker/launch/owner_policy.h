/* The broker's attestation policy: its strict default, and $CC_HOME/attestation-policy.json. */
#ifndef CC_BROKER_OWNER_POLICY_H
#define CC_BROKER_OWNER_POLICY_H

#include <cc/verify.h>

#include "common/buffer.h"

/* The file may only narrow what is accepted, or waive the TCB floors until a date. */
CC_MUST_USE bool cc_owner_policy_load(const char *home, cc_policy **out, cc_error *err);

/* Appends that file's text, if there is one. */
CC_MUST_USE bool cc_owner_policy_append_text(const char *home, cc_buffer *out, cc_error *err);

#endif
