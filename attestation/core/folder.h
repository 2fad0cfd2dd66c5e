/* Finding collateral in files and folders. cc_pool_load() and cc_request_load() are built on it. */
#ifndef CC_ATTESTATION_FOLDER_H
#define CC_ATTESTATION_FOLDER_H

#include "common/bytes.h"

/* `visit` gets each file's contents. Within a folder, its CC_ERR_NOT_FOUND is passed over. */
typedef struct {
    bool (*visit)(void *context, cc_bytes contents, cc_error *err);
    void *context;
} cc_collateral_walk;

/* A file, or every file under a folder. */
CC_MUST_USE bool cc_collateral_walk_path(const cc_collateral_walk *walk, const char *path,
                                         cc_error *err);

/* The collateral/ and collateral.json of evidence that is a folder. */
CC_MUST_USE bool cc_collateral_walk_evidence(const cc_collateral_walk *walk, const char *evidence,
                                             cc_error *err);

#endif
