/* Rates a quote against Intel's TCB info and QE identity, as Intel's Quote Verification Library
 * does. Nothing here checks a signature or a date. */
#ifndef CC_ATTESTATION_TDX_TCB_H
#define CC_ATTESTATION_TDX_TCB_H

#include "attestation/tdx/tdx_document.h"

typedef enum {
    CC_TDX_NO_STATUS, /* No level matches. */
    CC_TDX_UP_TO_DATE,
    CC_TDX_SW_HARDENING_NEEDED,
    CC_TDX_CONFIGURATION_NEEDED,
    CC_TDX_CONFIGURATION_AND_SW_HARDENING_NEEDED,
    CC_TDX_OUT_OF_DATE,
    CC_TDX_OUT_OF_DATE_CONFIGURATION_NEEDED,
    CC_TDX_REVOKED,
    CC_TDX_RELAUNCH_ADVISED, /* The last two are conclusions: no level has them. */
    CC_TDX_RELAUNCH_ADVISED_CONFIGURATION_NEEDED,
} cc_tdx_status;

/* Intel's spelling, such as "UpToDate"; NULL for CC_TDX_NO_STATUS. */
const char *cc_tdx_status_name(cc_tdx_status status);

/* What the owner of a TD with that status should do. */
const char *cc_tdx_status_remedy(cc_tdx_status status);

typedef enum {
    CC_TDX_PART_PLATFORM,
    CC_TDX_PART_MODULE,
    CC_TDX_PART_QE,
    CC_TDX_PART_COUNT,
} cc_tdx_part;

const char *cc_tdx_part_name(cc_tdx_part part);

/* Borrows from the documents. */
typedef struct {
    cc_tdx_status status;
    /* The levels met at launch. A module of major version 0 has none of its own. */
    const cc_tdx_level *levels[CC_TDX_PART_COUNT];
} cc_tdx_rating;

/* Each fails with CC_ERR_UNTRUSTED and says what differs. */

/* Is the quoting enclave Intel's? */
CC_MUST_USE bool cc_tdx_check_qe(const cc_tdx_qe_identity *identity, const cc_tdx_qe_report *qe,
                                 cc_error *err);

/* Is the TDX module Intel's, and do the platform, the module and the QE each meet some level? */
CC_MUST_USE bool cc_tdx_rate(const cc_tdx_quote *quote, const cc_tdx_pck *pck,
                             const cc_tdx_document *tcb_info, const cc_tdx_document *qe_identity,
                             cc_tdx_rating *out, cc_error *err);

/* The earliest date of the levels: every fix that Intel had published by then is in place. */
time_t cc_tdx_rating_date(const cc_tdx_rating *rating);

/* A new array of the levels' advisories, sorted, each once. NULL when out of memory. */
json_t *cc_tdx_rating_advisories(const cc_tdx_rating *rating);

#endif
