/* `cc-attest report`: evidence from whichever interface this VM has, in a form cc-verify reads. */
#ifndef CC_ATTESTATION_ATTEST_REPORT_H
#define CC_ATTESTATION_ATTEST_REPORT_H

#include "attestation/collect/collect.h"
#include "attestation/services/http.h"

typedef enum {
    CC_ATTEST_AUTO, /* The kernel's report interfaces, or without them Azure's vTPM. */
    CC_ATTEST_SEV_GUEST,
    CC_ATTEST_TSM,
    CC_ATTEST_TDX_GUEST, /* A TDREPORT, made into a quote by Azure's metadata service. */
    CC_ATTEST_AZURE_VTPM,
    CC_ATTEST_INTERFACE_COUNT,
} cc_attest_interface;

extern const char *const cc_attest_interface_names[CC_ATTEST_INTERFACE_COUNT];

typedef struct {
    cc_attest_interface interface;
    uint8_t data[CC_COLLECT_DATA_SIZE]; /* `data_len` bytes, then zeros. */
    size_t data_len;
    uint32_t vmpl;
    const char *root; /* The folder that holds dev/ and sys/; "" is "/". */
    const char *tcti; /* NULL is dev/tpmrm0 there. */
    cc_base_url imds;
} cc_attest_options;

/* `CC_AUTO(cc_attest_result) result = {0};` */
typedef struct {
    cc_collect_tee tee;
    cc_attest_interface interface;
    cc_buffer evidence; /* JSON from the vTPM, and otherwise binary. */
    cc_error warning;   /* The message is empty if there is none. */
} cc_attest_result;

void cc_attest_result_drop(cc_attest_result *result);

CC_MUST_USE bool cc_attest_report(const cc_attest_options *options, cc_attest_result *out,
                                  cc_error *err);

#endif
