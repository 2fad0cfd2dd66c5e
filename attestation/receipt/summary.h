/* What follows from a sandbox's audit records: their chain, the secrets used and the approvals. The
 * broker ends a receipt with it, and the verifier works it out again. */
#ifndef CC_ATTESTATION_RECEIPT_SUMMARY_H
#define CC_ATTESTATION_RECEIPT_SUMMARY_H

#include "common/hash_chain.h"
#include "common/json.h"

/* `CC_AUTO(cc_receipt_summary) summary = {0};` is that of no records. */
typedef struct {
    json_int_t records;
    char hash[CC_CHAIN_HASH_SIZE];
    bool ended;
    json_t *secrets;   /* Their lines, by name. */
    json_t *approvals; /* Their lines, by id. */
} cc_receipt_summary;

void cc_receipt_summary_drop(cc_receipt_summary *summary);

/* Takes in the next record's text. *record gets it parsed. */
CC_MUST_USE bool cc_receipt_summary_add(cc_receipt_summary *summary, const char *text,
                                        json_t **record, cc_error *err);

/* An array of the receipt's closing lines: each secret, each approval, and the summary. */
CC_MUST_USE bool cc_receipt_summary_lines(const cc_receipt_summary *summary, json_t **out,
                                          cc_error *err);

#endif
