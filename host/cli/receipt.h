#ifndef CC_HOST_CLI_RECEIPT_H
#define CC_HOST_CLI_RECEIPT_H

#include "common/error.h"

/* Fails now if cc_receipt_save() could not write there later. */
CC_MUST_USE bool cc_receipt_check_path(const char *path, cc_error *err);

/* Fetches a sandbox's receipt, and writes it once it is whole. NULL is standard output. */
CC_MUST_USE bool cc_receipt_save(const char *sandbox, const char *path, cc_error *err);

#endif
