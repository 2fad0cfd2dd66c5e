/* Judging what a VM sends to /kbs/v0/attest. */
#ifndef CC_BROKER_KBS_EVIDENCE_H
#define CC_BROKER_KBS_EVIDENCE_H

#include "host/broker/broker.h"

/* The verifier's kind for the protocol's `tee`, or NULL if it is not served. */
const char *cc_kbs_kind(const char *tee);

/* Accepts evidence of the ticket's TEE that passes the broker's attestation policy and binds the
 * ticket's nonce and the sender's key. *session gets {key, verdict}. It may fetch collateral. */
CC_MUST_USE bool cc_kbs_judge(const cc_broker *broker, const json_t *ticket, json_t *body,
                              json_t **session, cc_error *err);

#endif
