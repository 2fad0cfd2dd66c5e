/* The kernel's three report interfaces. Internal to cc_collect, which checks what they return. */
#ifndef CC_ATTESTATION_COLLECT_INTERFACES_H
#define CC_ATTESTATION_COLLECT_INTERFACES_H

#include "attestation/collect/collect.h"

#define CC_SEV_GUEST_PATH "/dev/sev-guest"
#define CC_TDX_GUEST_PATH "/dev/tdx_guest"
#define CC_TSM_PATH "/sys/kernel/config/tsm/report"

#define CC_COLLECT_SNP_REPORT_SIZE 1184

/* How long a busy host is waited for, and how often it is asked. */
#define CC_COLLECT_BUSY_TRIES 30
#define CC_COLLECT_BUSY_PAUSE_S 2

/* Each appends the evidence to `out`. `path` is the device or folder. */
CC_MUST_USE bool cc_sev_guest_report(const char *path, uint32_t vmpl, const uint8_t *report_data,
                                     cc_buffer *out, cc_error *err);
CC_MUST_USE bool cc_tdx_guest_report(const char *path, const uint8_t *report_data, cc_buffer *out,
                                     cc_error *err);
CC_MUST_USE bool cc_tsm_report(const char *path, uint32_t vmpl, const uint8_t *report_data,
                               cc_buffer *out, cc_error *err);

/* Fails with CC_ERR_NOT_FOUND when no driver has registered. */
CC_MUST_USE bool cc_tsm_provider(const char *path, cc_collect_tee *out, cc_error *err);

#endif
