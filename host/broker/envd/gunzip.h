/* Inflates gzip as it arrives, through zlib, in bounded memory. No I/O. */
#ifndef CC_BROKER_ENVD_GUNZIP_H
#define CC_BROKER_ENVD_GUNZIP_H

#include "common/buffer.h"

typedef struct cc_gunzip cc_gunzip;
typedef bool cc_gunzip_sink(void *context, cc_bytes piece, cc_error *err);

/* Output beyond `max` bytes is CC_ERR_USAGE. */
CC_MUST_USE bool cc_gunzip_new(uint64_t max, cc_gunzip_sink *sink, void *context, cc_gunzip **out,
                               cc_error *err);
void cc_gunzip_free(cc_gunzip *gunzip);
CC_DEFINE_DROP(cc_gunzip, cc_gunzip_free)

/* `piece` is smaller than 4 GiB. */
CC_MUST_USE bool cc_gunzip_feed(cc_gunzip *gunzip, cc_bytes piece, cc_error *err);

/* Fails unless the input ended with a whole member. */
CC_MUST_USE bool cc_gunzip_finish(const cc_gunzip *gunzip, cc_error *err);

#endif
