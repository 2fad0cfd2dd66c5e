/* A TD's boot log (/sys/firmware/acpi/tables/data/CCEL), and its replay into RTMR values.
 * Layout: TCG PC Client Platform Firmware Profile; register numbers: UEFI 2.10.
 * A replay that matches a quote vouches for the digests alone, not for event types or data. */
#ifndef CC_ATTESTATION_TDX_EVENT_LOG_H
#define CC_ATTESTATION_TDX_EVENT_LOG_H

#include "attestation/tdx/tdx_body.h"

#define CC_TDX_EVENT_LOG_MAX_EVENTS 16384

typedef struct {
    uint8_t rtmr[CC_TDX_RTMR_COUNT][CC_TDX_DIGEST_SIZE];
    size_t events;    /* After the header, whether they extend a register or not. */
    size_t log_bytes; /* Where the padding starts. */
} cc_tdx_replay;

/* Whether the bytes start as such a log does, or as the ACPI table that is mistaken for it. */
bool cc_tdx_event_log_detect(cc_bytes log);

/* Unless `listing` is NULL, appends to that JSON array an object for each event. */
CC_MUST_USE bool cc_tdx_event_log_replay(cc_bytes log, json_t *listing, cc_tdx_replay *out,
                                         cc_error *err);

#endif
