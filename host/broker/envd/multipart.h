/* Reads multipart/form-data (RFC 7578) as it arrives, in bounded memory. No I/O. */
#ifndef CC_BROKER_ENVD_MULTIPART_H
#define CC_BROKER_ENVD_MULTIPART_H

#include "common/buffer.h"

#define CC_MULTIPART_HEAD_MAX ((size_t)16 << 10)

/* Hears of each part: its beginning, any number of pieces, and its end. A file name is whole, not
 * only its last part; it may be NULL, and need not be UTF-8. */
typedef struct {
    bool (*begin)(void *context, const char *name, const char *file_name, cc_error *err);
    bool (*data)(void *context, cc_bytes piece, cc_error *err);
    bool (*end)(void *context, cc_error *err);
    void *context;
} cc_multipart_sink;

/* `CC_AUTO(cc_multipart) parser = {.sink = ...};` */
typedef struct {
    cc_multipart_sink sink;
    enum {
        CC_MULTIPART_PREAMBLE,
        CC_MULTIPART_HEAD,
        CC_MULTIPART_CONTENT,
        CC_MULTIPART_DONE
    } state;
    cc_buffer delimiter;
    cc_buffer pending;
} cc_multipart;

void cc_multipart_drop(cc_multipart *parser);

/* Takes the boundary from the value of a Content-Type header. */
CC_MUST_USE bool cc_multipart_begin(cc_multipart *parser, const char *type, cc_error *err);
CC_MUST_USE bool cc_multipart_feed(cc_multipart *parser, cc_bytes piece, cc_error *err);

/* Fails unless the last boundary has come. */
CC_MUST_USE bool cc_multipart_finish(const cc_multipart *parser, cc_error *err);

#endif
