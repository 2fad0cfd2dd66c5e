/* A receipt's file (docs/receipts.md): lines of JSON, of which the first gives the version, and the
 * last is a signature over the bytes of all the others. */
#ifndef CC_ATTESTATION_RECEIPT_ENVELOPE_H
#define CC_ATTESTATION_RECEIPT_ENVELOPE_H

#include "common/channel/identity.h"
#include "common/json.h"

#define CC_RECEIPT_VERSION 1
#define CC_RECEIPT_MAX ((size_t)256 << 20)

/* `CC_AUTO(cc_receipt_writer) writer = {0};` */
typedef struct {
    cc_buffer pending; /* The bytes so far. The caller may send and consume them at any time. */
    EVP_MD_CTX *digest;
    size_t size;
} cc_receipt_writer;

CC_MUST_USE bool cc_receipt_writer_begin(cc_receipt_writer *writer, int64_t issued_ms,
                                         cc_error *err);
void cc_receipt_writer_drop(cc_receipt_writer *writer);

/* Takes `line`, where NULL is a failed allocation. */
CC_MUST_USE bool cc_receipt_write(cc_receipt_writer *writer, json_t *line, cc_error *err);
CC_MUST_USE bool cc_receipt_writer_sign(cc_receipt_writer *writer, EVP_PKEY *key, cc_error *err);

/* Checks the signature, and gives the lines that it covers. One that is not by `key` over these
 * very bytes is CC_ERR_UNTRUSTED. No JSON is parsed. */
CC_MUST_USE bool cc_receipt_open(cc_bytes file, const cc_public_key *key, cc_bytes *lines,
                                 cc_error *err);

/* Consumes and parses the first of `lines`. */
CC_MUST_USE bool cc_receipt_read_line(cc_bytes *lines, json_t **out, cc_error *err);

#endif
