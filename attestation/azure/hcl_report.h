/* The report of Azure's paravisor (HCL): a hardware report, then runtime data in JSON whose digest
 * is that report's report data. Layout: Microsoft, "Confidential VM guest attestation design". */
#ifndef CC_ATTESTATION_AZURE_HCL_REPORT_H
#define CC_ATTESTATION_AZURE_HCL_REPORT_H

#include "common/json.h"
#include "common/openssl.h"

#define CC_HCL_RUNTIME_DATA_MAX 16384
#define CC_HCL_REPORT_DATA_SIZE 64

typedef enum {
    CC_HCL_SNP = 2,
    CC_HCL_TDX = 4,
} cc_hcl_type;

/* It borrows from the input, and nothing in it is trusted yet. */
typedef struct {
    cc_hcl_type type;
    cc_bytes hardware_report; /* An SNP report, or a padded TDREPORT, which nobody signed. */
    const EVP_MD *hash;
    cc_bytes runtime_data;
} cc_hcl_report;

/* `CC_AUTO(cc_hcl_runtime) runtime = {0};` */
typedef struct {
    EVP_PKEY *attestation_key; /* The vTPM's. */
    json_t *configuration;     /* NULL if absent. */
    cc_buffer user_data;       /* Empty in old reports. */
} cc_hcl_runtime;

void cc_hcl_runtime_drop(cc_hcl_runtime *runtime);

bool cc_hcl_report_detect(cc_bytes bytes);

/* Only zero bytes may follow the runtime data. */
CC_MUST_USE bool cc_hcl_report_parse(cc_bytes bytes, cc_hcl_report *out, cc_error *err);

/* The report data that vouches for the runtime data: its digest, then zeros. */
CC_MUST_USE bool cc_hcl_report_data(const cc_hcl_report *report,
                                    uint8_t out[CC_HCL_REPORT_DATA_SIZE], cc_error *err);

/* The caller drops `out`, whether this succeeds or not. */
CC_MUST_USE bool cc_hcl_runtime_parse(cc_bytes runtime_data, cc_hcl_runtime *out, cc_error *err);

#endif
