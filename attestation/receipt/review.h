/* One receipt being checked, as the steps of cc_receipt_check() share it. */
#ifndef CC_ATTESTATION_RECEIPT_REVIEW_H
#define CC_ATTESTATION_RECEIPT_REVIEW_H

#include "attestation/receipt/boot.h"
#include "attestation/receipt/check.h"
#include "attestation/receipt/summary.h"

typedef struct {
    const cc_receipt_trust *trust;
    cc_verifier *verifier;
    const char *reason; /* Of a reject that is not "malformed". */
    bool simulated;

    /* Read so far. */
    int64_t issued_ms;
    json_t *sandbox;
    json_t *collateral; /* DIGEST: BASE64. */
    json_t *boot_line;  /* The latest, which `boot` borrows from. */
    cc_receipt_boot boot;
    cc_receipt_summary summary;
    json_int_t event_id;

    /* What the audit records must agree with. */
    json_t *evidence; /* A verdict's detail: {"tool", "launch"}. */
    json_t *launches; /* A launch's detail: whether a record has named it. */
    json_t *unended;  /* An event's id: its entry in the timeline, until it has an outcome. */

    /* For the report. */
    json_t *policies, *boots, *timeline, *warnings;
} cc_review;

/* (review, reason, err, format, ...) */
#define CC_REVIEW_REJECT(review, why, err, ...)                                                    \
    ((review)->reason = (why), CC_FAIL((err), CC_ERR_UNTRUSTED, __VA_ARGS__))

/* Each takes a line of its type. */
typedef bool cc_review_step(cc_review *review, json_t *line, cc_error *err);
CC_MUST_USE cc_review_step cc_review_collateral, cc_review_boot, cc_review_attestation,
    cc_review_event;

/* After the last event: whether the records account for every boot. */
CC_MUST_USE bool cc_review_boots_are_named(cc_review *review, cc_error *err);

/* The "time_ms" of a line or a record. */
CC_MUST_USE bool cc_review_time(const json_t *object, int64_t *out, cc_error *err);

/* Adds an entry to the timeline, and takes `more`, an object of its other members. */
CC_MUST_USE bool cc_review_note(cc_review *review, int64_t time_ms, const char *what, json_t *more,
                                cc_error *err);

/* The report of a receipt that passed, and of one that failed with `cause`. */
CC_MUST_USE bool cc_review_accept(cc_review *review, json_t **out, cc_error *err);
CC_MUST_USE bool cc_review_reject(const cc_review *review, const cc_error *cause, json_t **out,
                                  cc_error *err);

#endif
