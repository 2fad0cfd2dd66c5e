/* Evidence as a format sees it: out of its text encoding, and not yet parsed or trusted. */
#ifndef CC_ATTESTATION_EVIDENCE_H
#define CC_ATTESTATION_EVIDENCE_H

#include "common/json.h"

#define CC_PARTS_MAX 32

typedef struct {
    char *name;
    cc_buffer contents;
} cc_part;

typedef struct {
    /* The evidence, with hex or base64 undone. For a folder, its evidence.bin or token.json, and
     * empty if it has neither. */
    cc_bytes bytes;
    /* Set if `bytes` is JSON. From a wrapper {"evidence": {...}}, this is the inner object. */
    json_t *json;
    const cc_part *parts;
    size_t part_count;
} cc_evidence;

/* Finds a file of the folder, or a part that the caller added. It is exactly as it was given. */
bool cc_evidence_part(const cc_evidence *evidence, const char *name, cc_bytes *out);

#endif
