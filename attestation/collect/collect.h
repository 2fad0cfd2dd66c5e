/* Getting evidence inside an SEV-SNP or TDX guest, from the kernel's report interfaces.
 * Needs only common/ and libc. Calls block; each holds no state, so any thread may make them. */
#ifndef CC_ATTESTATION_COLLECT_H
#define CC_ATTESTATION_COLLECT_H

#include "common/buffer.h"

#define CC_COLLECT_DATA_SIZE 64
#define CC_COLLECT_BINDING_MAX 48
#define CC_COLLECT_TDREPORT_SIZE 1024

/* Where the report data lies in an SNP report, and in a TDREPORT. */
#define CC_COLLECT_SNP_DATA_AT 0x50
#define CC_COLLECT_TDREPORT_DATA_AT 128

typedef enum {
    CC_COLLECT_SNP = 1,
    CC_COLLECT_TDX
} cc_collect_tee;

typedef enum {
    CC_COLLECT_ANY,    /* SNP: /dev/sev-guest, or configfs-tsm without it. TDX: configfs-tsm. */
    CC_COLLECT_DEVICE, /* /dev/sev-guest. TDX has no device that gives a quote. */
    CC_COLLECT_TSM,    /* configfs-tsm. The caller has mounted configfs on /sys/kernel/config. */
} cc_collect_interface;

/* `{0}` is the usual choice. */
typedef struct {
    cc_collect_interface interface;
    const char *root; /* The folder that holds dev/ and sys/; NULL is "/". */
    uint32_t vmpl;    /* SNP: 0 to 3, and not below the guest's own. */
} cc_collect_options;

/* `CC_AUTO(cc_collected) evidence = {0};` */
typedef struct {
    cc_collect_tee tee;
    cc_collect_interface interface; /* The one that was used: never CC_COLLECT_ANY. */
    cc_buffer bytes; /* SNP: the report, then the host's certificate table if any. TDX: a quote. */
} cc_collected;

/* What the host fixed at launch: HOST_DATA (32 bytes) or MRCONFIGID (48). */
typedef struct {
    cc_collect_tee tee;
    uint8_t bytes[CC_COLLECT_BINDING_MAX];
    size_t len;
} cc_launch_binding;

void cc_collected_drop(cc_collected *evidence);

/* "snp" or "tdx"; "sev-guest" or "configfs-tsm". */
const char *cc_collect_tee_name(cc_collect_tee tee);
const char *cc_collect_interface_name(cc_collect_interface interface);

/* Asks for no report. Outside a confidential VM it fails with CC_ERR_NOT_FOUND. */
CC_MUST_USE bool cc_collect_detect(const cc_collect_options *options, cc_collect_tee *out,
                                   cc_error *err);

/* Gets evidence, and checks that it holds `report_data`. A throttling host can stretch this to a
 * minute, and an SNP exchange that fails disables reports until the VM is relaunched: never let a
 * peer cause calls at will. CC_ERR_UNAVAILABLE means that the host did not do its part. */
CC_MUST_USE bool cc_collect_evidence(const cc_collect_options *options,
                                     const uint8_t report_data[CC_COLLECT_DATA_SIZE],
                                     cc_collected *out, cc_error *err);

/* Reads the binding from a source that the host cannot forge: the SNP report that was just
 * collected, which came encrypted from the security processor, or the TDREPORT of /dev/tdx_guest.
 * Never from a TDX quote, which passes through the host and which the guest does not verify. */
CC_MUST_USE bool cc_collect_binding(const cc_collect_options *options, const cc_collected *evidence,
                                    cc_launch_binding *out, cc_error *err);

/* For a cloud that makes quotes through a service of its own. The first appends the TDREPORT of
 * /dev/tdx_guest; the second checks that the quote for it holds `report_data`, and no signature. */
CC_MUST_USE bool cc_collect_tdreport(const cc_collect_options *options,
                                     const uint8_t report_data[CC_COLLECT_DATA_SIZE],
                                     cc_buffer *out, cc_error *err);
CC_MUST_USE bool cc_collect_check_quote(cc_bytes quote,
                                        const uint8_t report_data[CC_COLLECT_DATA_SIZE],
                                        cc_error *err);

#endif
