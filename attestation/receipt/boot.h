/* A receipt's lines about one guest: its boot, and each time that it attested. */
#ifndef CC_ATTESTATION_RECEIPT_BOOT_H
#define CC_ATTESTATION_RECEIPT_BOOT_H

#include "attestation/measure/measure.h"
#include "common/channel/binding.h"
#include "common/json.h"

typedef struct {
    cc_tee tee;
    const char *release; /* Borrowed. */
    cc_registers registers;
    uint8_t launch_id[CC_LAUNCH_ID_SIZE];
    cc_public_key guest_key;
} cc_receipt_boot;

CC_MUST_USE bool cc_receipt_boot_write(const cc_receipt_boot *boot, json_t **line, cc_error *err);
CC_MUST_USE bool cc_receipt_boot_read(json_t *line, cc_receipt_boot *out, cc_error *err);

typedef enum {
    CC_OCCASION_LAUNCH,
    CC_OCCASION_RENEWAL,
    CC_OCCASION_RECONNECT,
    CC_OCCASION_COUNT,
} cc_occasion;

const char *cc_occasion_name(cc_occasion occasion);

/* The tool of the audit event that has the broker's verdict. */
const char *cc_occasion_tool(cc_occasion occasion);

/* All of it is borrowed. */
typedef struct {
    cc_occasion occasion;
    int64_t time_ms; /* As of which the broker judged it. */
    uint8_t nonce[CC_NONCE_SIZE];
    uint8_t exporter[CC_EXPORTER_SIZE];
    cc_bytes evidence;
    json_t *collateral; /* An array of digests, each that of a collateral line. */
    json_t *roots;      /* The same for a simulator's roots. Empty for hardware. */
} cc_receipt_attestation;

CC_MUST_USE bool cc_receipt_attestation_write(const cc_receipt_attestation *attestation,
                                              json_t **line, cc_error *err);

/* `evidence` is an empty buffer for the result to borrow from. */
CC_MUST_USE bool cc_receipt_attestation_read(json_t *line, cc_buffer *evidence,
                                             cc_receipt_attestation *out, cc_error *err);

/* The audit log says which guests served a sandbox, and with which evidence, in these details. */
#define CC_CLAIM_TOOL "guest.claim"
typedef struct {
    char text[160];
} cc_launch_detail;

cc_launch_detail cc_detail_of_launch(const uint8_t launch_id[CC_LAUNCH_ID_SIZE]);
CC_MUST_USE bool cc_detail_of_evidence(const uint8_t launch_id[CC_LAUNCH_ID_SIZE],
                                       cc_bytes evidence, cc_launch_detail *out, cc_error *err);

#endif
