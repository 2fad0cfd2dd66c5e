/* The attestation document of an AWS Nitro enclave or NitroTPM instance: a COSE_Sign1 (RFC 9052).
 * Its fields are in docs/attestation_process.md of aws/aws-nitro-enclaves-nsm-api. */
#ifndef CC_ATTESTATION_NITRO_DOCUMENT_H
#define CC_ATTESTATION_NITRO_DOCUMENT_H

#include "attestation/core/pcr.h"

#define CC_NITRO_PAYLOAD_MAX 16384
#define CC_NITRO_FIELD_MAX 1024
#define CC_NITRO_BUNDLE_MAX 7

/* It borrows from the input, and nothing in it is trusted yet. What is absent has NULL `data`. */
typedef struct {
    cc_bytes protected_header;
    cc_bytes payload;
    cc_bytes signature; /* r and s, big-endian. */

    cc_bytes module_id; /* Printable ASCII. */
    uint64_t timestamp_ms;
    bool from_tpm;
    cc_bytes pcrs[CC_PCR_COUNT]; /* PCR 0 is always present. */
    cc_bytes certificate;
    cc_bytes bundle[CC_NITRO_BUNDLE_MAX]; /* The root first, the certificate's issuer last. */
    size_t bundle_count;
    cc_bytes public_key;
    cc_bytes user_data;
    cc_bytes nonce;
} cc_nitro_document;

/* Whether the bytes begin as a COSE_Sign1 does. */
bool cc_nitro_document_detect(cc_bytes bytes);

/* Only zero bytes may follow the document. */
CC_MUST_USE bool cc_nitro_document_parse(cc_bytes bytes, cc_nitro_document *out, cc_error *err);

/* Appends what the signature covers: the Sig_structure of RFC 9052, section 4.4. */
CC_MUST_USE bool cc_nitro_document_signed_bytes(const cc_nitro_document *document, cc_buffer *out,
                                                cc_error *err);

#endif
