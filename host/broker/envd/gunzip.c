#include "host/broker/envd/gunzip.h"

#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_ONLY 16 /* Added to the window's bits. */

struct cc_gunzip {
    z_stream stream;
    cc_gunzip_sink *sink;
    void *context;
    uint64_t max;
    uint64_t total;
    bool ended;
    uint8_t piece[128 << 10];
};

bool cc_gunzip_new(uint64_t max, cc_gunzip_sink *sink, void *context, cc_gunzip **out,
                   cc_error *err) {
    CC_AUTO(cc_gunzip) *self = calloc(1, sizeof *self);
    if (self == NULL || inflateInit2(&self->stream, MAX_WBITS + GZIP_ONLY) != Z_OK) {
        return CC_FAIL_MEMORY(err);
    }
    self->sink = sink;
    self->context = context;
    self->max = max;
    *out = CC_MOVE(self);
    return true;
}

void cc_gunzip_free(cc_gunzip *gunzip) {
    if (gunzip != NULL) {
        (void)inflateEnd(&gunzip->stream);
        explicit_bzero(gunzip, sizeof *gunzip);
    }
    free(gunzip);
}

bool cc_gunzip_feed(cc_gunzip *gunzip, cc_bytes piece, cc_error *err) {
    z_stream *stream = &gunzip->stream;
    stream->next_in = piece.data;
    stream->avail_in = (uInt)piece.len;
    for (bool full = false; stream->avail_in > 0 || (full && !gunzip->ended);) {
        stream->next_out = gunzip->piece;
        stream->avail_out = sizeof gunzip->piece;
        int status = gunzip->ended ? inflateReset(stream) : inflate(stream, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "the body is not valid gzip");
        }
        gunzip->ended = status == Z_STREAM_END;
        full = stream->avail_out == 0;
        cc_bytes output = {gunzip->piece, sizeof gunzip->piece - stream->avail_out};
        gunzip->total += output.len;
        if (gunzip->total > gunzip->max) {
            return CC_FAIL(err, CC_ERR_USAGE,
                           "a gzip body may inflate to %ju bytes; send more than that without gzip",
                           (uintmax_t)gunzip->max);
        }
        if (output.len > 0 && !gunzip->sink(gunzip->context, output, err)) {
            return false;
        }
    }
    return true;
}

bool cc_gunzip_finish(const cc_gunzip *gunzip, cc_error *err) {
    return gunzip->ended || CC_FAIL(err, CC_ERR_MALFORMED, "the gzip body is cut short");
}
