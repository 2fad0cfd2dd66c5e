/* What an evidence format implements. formats.c lists them. */
#ifndef CC_ATTESTATION_FORMAT_H
#define CC_ATTESTATION_FORMAT_H

#include "attestation/core/appraisal.h"
#include "attestation/core/evidence.h"

typedef struct {
    /* A cheap look at magic numbers, keys or part names. It should say yes to damaged evidence of
     * its kind, so that the error is the format's own. The first format to say yes is used. */
    bool (*detect)(const cc_evidence *evidence);

    /* Decodes without judging: the kind's name (a literal) and a new object of claims. */
    bool (*show)(const cc_evidence *evidence, const char **kind, json_t **claims, cc_error *err);

    /* Returns true to accept. Calls cc_appraise_kind() as soon as it knows the kind. To reject,
     * returns CC_REJECT(), or false with `err` set, whose code then gives the reason:
     *   CC_ERR_MALFORMED, CC_ERR_LIMIT       malformed
     *   CC_ERR_NOT_FOUND                     collateral-missing
     *   CC_ERR_UNAVAILABLE, CC_ERR_TIMEOUT   collateral-missing, and the service is unreachable
     * Any other code means that no verdict could be reached. */
    bool (*verify)(cc_appraisal *appraisal, const cc_evidence *evidence, cc_error *err);

    /* Whether `verify` checks a CC_PART_EVENT_LOG. If not, evidence with one is refused. */
    bool replays_event_log;
} cc_format;

/* Fails with CC_ERR_MALFORMED if no format knows the evidence. */
CC_MUST_USE bool cc_format_detect(const cc_evidence *evidence, const cc_format **out,
                                  cc_error *err);

#endif
