/* One verification in progress: what a format may consult, and how it records its findings. */
#ifndef CC_ATTESTATION_APPRAISAL_H
#define CC_ATTESTATION_APPRAISAL_H

#include "attestation/core/cache.h"
#include "attestation/core/policy.h"
#include "attestation/core/pool.h"

typedef enum {
    CC_REASON_MALFORMED,
    CC_REASON_COLLATERAL_MISSING,
    CC_REASON_CHAIN, /* A bad or revoked certificate, or an unknown root. */
    CC_REASON_EXPIRED,
    CC_REASON_SIGNATURE,
    CC_REASON_TCB,
    CC_REASON_DEBUG,
    CC_REASON_POLICY,
    CC_REASON_BINDING,
} cc_reason;

typedef struct {
    time_t at;
    const cc_policy *policy;
    const cc_pool *roots;         /* What the caller trusts besides the pins. */
    const cc_pool *given;         /* The caller's collateral. */
    cc_pool *pool;                /* That, then what came with the evidence or was fetched. */
    struct cc_services *services; /* NULL if there are none to ask. */
    bool cache_only;              /* The services are offline, and answer from their disk cache. */
    cc_cache *cache;

    /* The rest is the core's own. */
    cc_verdict *verdict;
    uint64_t fields_checked;
    bool launch_pinned; /* The launch measurement is one that the policy expects. */
    cc_pool *fetched;   /* The items of `pool` that a service gave. NULL until there is one. */
    struct cc_held *held;
    size_t added_count, added_weight; /* Of all that was parsed for it, with any repeats. */
    struct cc_signature_log *signature_log;
} cc_appraisal;

/* A scratch copy with a verdict and a pool of its own, to try something that may be rejected.
 * `CC_AUTO(cc_appraisal) trial = {0};` owns it. */
CC_MUST_USE bool cc_appraisal_fork(const cc_appraisal *appraisal, cc_appraisal *trial,
                                   cc_error *err);
void cc_appraisal_drop(cc_appraisal *appraisal);

/* ---- Findings. `check` names a check in lower case; the text says what was found. If memory runs
 * out while one is recorded, the verification fails as a whole. ---- */

#define CC_PRINTF(at) __attribute__((format(printf, (at), (at) + 1)))

/* (appraisal, reason, check, format, ...). Says what was expected and found, and what to do. */
#define CC_REJECT(...) (cc_appraisal_reject(__VA_ARGS__), false)
CC_PRINTF(4)
void cc_appraisal_reject(cc_appraisal *appraisal, cc_reason reason, const char *check,
                         const char *format, ...);
CC_PRINTF(3)
void cc_appraisal_pass(cc_appraisal *appraisal, const char *check, const char *format, ...);
CC_PRINTF(3)
void cc_appraisal_skip(cc_appraisal *appraisal, const char *check, const char *format, ...);
CC_PRINTF(2) void cc_appraisal_warn(cc_appraisal *appraisal, const char *format, ...);

/* Merges an object into the claims and takes its reference; NULL counts as out of memory. Call it
 * once the evidence is known to be genuine, and before the policy is applied. */
void cc_appraisal_claim(cc_appraisal *appraisal, json_t *claims);

/* cc_chain_verify() does this itself. */
void cc_appraisal_mark_simulated(cc_appraisal *appraisal);

/* ---- Collateral ---- */

/* Adds collateral found in the evidence, or fetched, to appraisal->pool. If `added` is not NULL it
 * gets a pool of just these items, in their order, that lives as long as the appraisal. Parsing is
 * cached. Bytes that hold no collateral are CC_ERR_MALFORMED; `what` names them in errors. All the
 * calls of one appraisal share the limits of one pool. */
CC_MUST_USE bool cc_appraisal_add_collateral(cc_appraisal *appraisal, cc_bytes bytes,
                                             const char *what, const cc_pool **added,
                                             cc_error *err);

/* The same for JSON evidence that may or may not carry collateral. */
CC_MUST_USE bool cc_appraisal_scan_collateral(cc_appraisal *appraisal, cc_bytes bytes,
                                              const char *what, cc_error *err);

/* Notes that these items came from a service. */
CC_MUST_USE bool cc_appraisal_mark_fetched(cc_appraisal *appraisal, const cc_pool *items,
                                           cc_error *err);

#define CC_FETCH_SKEW_S 300

/* When an item that is dated `from` starts to count. The time of judging is read before a fetch,
 * from a clock that may be slow, so a fetched item may be up to CC_FETCH_SKEW_S ahead of it. */
time_t cc_appraisal_start_of(const cc_appraisal *appraisal, const cc_fingerprint *item,
                             time_t from);

/* ---- Policy checks that formats share. Each records its finding, and false is a reject. ---- */

/* Names the kind (a literal) in the verdict, and checks that the policy takes it. */
CC_MUST_USE bool cc_appraise_kind(cc_appraisal *appraisal, const char *kind);

/* `evidence_of` completes "the guest is debuggable (...)", as in "policy bit 19". */
CC_MUST_USE bool cc_appraise_debug(cc_appraisal *appraisal, bool debug, const char *evidence_of);
CC_MUST_USE bool cc_appraise_migration(cc_appraisal *appraisal, bool migratable,
                                       const char *evidence_of);

/* Compares a field with the values that the policy expects, if any. A format calls this for every
 * field that it has: the core refuses evidence for which an expected field was never compared. */
CC_MUST_USE bool cc_appraise_field(cc_appraisal *appraisal, cc_field field, cc_bytes found);

/* The same for a field of fixed size, where a shorter expected value is followed by zeros. */
CC_MUST_USE bool cc_appraise_padded_field(cc_appraisal *appraisal, cc_field field, cc_bytes found);

/* The core's last check: that no expected field was left uncompared. */
CC_MUST_USE bool cc_appraise_nothing_left(cc_appraisal *appraisal);

/* For a TCB that is known but too old: a reject with this text, or a warning and true while the
 * policy has a waiver in force. Never for a revoked or unknown TCB, or the policy's own floors. */
CC_MUST_USE CC_PRINTF(2) bool cc_appraise_old_tcb(cc_appraisal *appraisal, const char *format, ...);

#endif
