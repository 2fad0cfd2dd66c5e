/* The root images that a broker can boot: the built-in ones, and those that tenants imported.
 * Any thread may call these functions. */
#ifndef CC_BROKER_IMAGES_H
#define CC_BROKER_IMAGES_H

#include <stdio.h>

#include "host/broker/broker.h"
#include "host/image/description.h"
#include "host/link/vm.h"

#define CC_IMAGE_DEFAULT CC_IMAGE_BASE

/* `CC_AUTO(cc_image) image = {0};` also owns a failed one. Its file stays until it is dropped,
 * and for as long as a stored sandbox or snapshot has its id in the column `image_id`. */
typedef struct {
    char id[CC_IMAGE_ID_SIZE]; /* Covers all below. A name can move to another id at any time. */
    cc_path path;              /* A squashfs, then its dm-verity tree. Never write to it. */
    cc_vm_file file;           /* As recorded at import. */
    json_t *description;       /* Owns the rest. */
    json_t *verity;            /* {"data_blocks", "root_hash", "salt"} */
    json_t *env;               /* An object of strings. */
    const char *user;          /* Docker's USER: a name or number, with or without ":GROUP". */
    const char *workdir;       /* An absolute path, or "" for the user's home. */
    FILE *hold;
} cc_image;

/* Finds an image by name or id. Another tenant's is CC_ERR_NOT_FOUND. If `base` is not built yet,
 * this starts building it and fails at once with CC_ERR_CONFLICT. */
CC_MUST_USE bool cc_images_find(const cc_broker *broker, const char *tenant, const char *name,
                                cc_image *image, cc_error *err);
void cc_image_drop(cc_image *image);

/* For start-up: removes unfinished uploads, and the files that nothing needs any more. */
void cc_images_tidy(const cc_broker *broker);

/* In a cluster, from time to time: removes this broker's files of images that another removed. */
void cc_images_forget_removed(const cc_broker *broker);

#endif
