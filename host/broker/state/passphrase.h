/* A master key behind a passphrase, which never comes from an argument or a variable. */
#ifndef CC_BROKER_PASSPHRASE_H
#define CC_BROKER_PASSPHRASE_H

#include "common/json.h"

#define CC_PASSPHRASE_FILE_VARIABLE "CC_PASSPHRASE_FILE"

/* The first line of the file or pipe at `path`. With NULL it asks on the terminal, unseen. */
CC_MUST_USE bool cc_passphrase_read(const char *path, const char *prompt, cc_buffer *out,
                                    cc_error *err);

/* *wrapped gets the members of the key file. */
CC_MUST_USE bool cc_passphrase_wrap(cc_bytes passphrase, cc_bytes key, json_t **wrapped,
                                    cc_error *err);
CC_MUST_USE bool cc_passphrase_unwrap(cc_bytes passphrase, json_t *wrapped, cc_buffer *key,
                                      cc_error *err);

#endif
