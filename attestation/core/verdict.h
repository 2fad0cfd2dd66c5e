/* The verdict as the core builds it. Formats go through appraisal.h. */
#ifndef CC_ATTESTATION_VERDICT_H
#define CC_ATTESTATION_VERDICT_H

#include "attestation/core/appraisal.h"

#define CC_CHECKS_MAX 256

struct cc_verdict {
    bool accepted; /* Set last, and in one place. */
    bool simulated;
    bool incomplete; /* Something could not be recorded, so this must not be handed out. */
    const char *kind;
    cc_reason reason;
    const cc_check *failed;
    const char *summary; /* The message of an accept; a literal. */
    cc_check checks[CC_CHECKS_MAX];
    size_t check_count;
    json_t *claims;
    json_t *warnings;
    json_t *strings;  /* Owns the text of the checks. */
    cc_pool *fetched; /* What the services gave for it, or NULL. */
};

CC_MUST_USE bool cc_verdict_new(cc_verdict **out, cc_error *err);

/* A reject for input that could not even be loaded. */
CC_MUST_USE bool cc_verdict_new_malformed(const char *message, cc_verdict **out, cc_error *err);

/* These clean the text. Only the first reject counts. */
void cc_verdict_add_check(cc_verdict *verdict, const char *name, cc_check_result result,
                          char *detail);
void cc_verdict_reject(cc_verdict *verdict, cc_reason reason, const char *check, char *message);
void cc_verdict_add_warning(cc_verdict *verdict, char *text);

#endif
