/* `cc-attest key` and `cc-attest secret`: the client of a broker's KBS routes (docs/kbs.md). */
#ifndef CC_ATTESTATION_ATTEST_SECRET_H
#define CC_ATTESTATION_ATTEST_SECRET_H

#include "attestation/attest/report.h"
#include "attestation/kbs/protocol.h"

/* Makes the instance key at `path` unless there is one. */
CC_MUST_USE bool cc_attest_key(const char *path, char thumbprint[CC_KBS_THUMBPRINT_SIZE],
                               cc_error *err);

typedef struct {
    const char *name; /* NAME, or TENANT/OWNER/NAME. */
    cc_base_url broker;
    const char *ca_file;  /* NULL is the system's roots. */
    const char *key_path; /* NULL makes a key for this one exchange. */
} cc_attest_secret_options;

/* Appends the value. `report` has no data: the broker's challenge becomes that. */
CC_MUST_USE bool cc_attest_secret(const cc_attest_secret_options *options, cc_attest_options report,
                                  cc_buffer *value, cc_error *err);

#endif
