/* The files and rows behind images.h. A file appears, is taken hold of and is removed only inside
 * a transaction, which orders those steps. */
#ifndef CC_BROKER_IMAGE_STORE_H
#define CC_BROKER_IMAGE_STORE_H

#include "host/broker/images/images.h"

#define CC_BUILT_IN_TENANT ""

/* A file on its way into the store. `CC_AUTO(cc_image_draft) draft = {0};` removes it. */
typedef struct {
    cc_path path;
} cc_image_draft;

/* Picks its path, where nothing is yet. */
CC_MUST_USE bool cc_image_draft_begin(cc_image_draft *draft, const cc_broker *broker,
                                      cc_error *err);
void cc_image_draft_drop(cc_image_draft *draft);

/* Creates the draft's file, and has `size` count against the tenant's quota until
 * cc_image_store_add(), or the first collection after *fd is closed. Call it in a transaction. */
CC_MUST_USE bool cc_image_draft_reserve(const cc_image_draft *draft, const cc_broker *broker,
                                        const char *tenant, uint64_t size, int *fd, cc_error *err);

typedef struct {
    const char *tenant;
    const char *name;
    const char *user;
    json_t *description;
} cc_image_record;

/* Moves a sealed draft into the store and points the name at it. Call it in a transaction, after
 * cc_image_share(). */
CC_MUST_USE bool cc_image_store_add(const cc_broker *broker, const cc_image_record *record,
                                    const cc_image_draft *draft, cc_error *err);

/* Opens a tenant's image by name, or its own or a built-in one by id. If only its file is
 * missing, the failed image has its id. */
CC_MUST_USE bool cc_image_store_open(const cc_broker *broker, const char *tenant, const char *name,
                                     cc_image *image, cc_error *err);

/* In a cluster: brings the file of an image that has a row to this broker. */
CC_MUST_USE bool cc_image_store_fetch(const cc_broker *broker, const char *id, cc_error *err);

/* Removes the images that have no name, sandbox, snapshot or open cc_image. */
void cc_image_store_collect(const cc_broker *broker);

#endif
