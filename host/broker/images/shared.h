/* In a cluster, each image's file is also in the snapshot store, sealed as a snapshot is under a
 * key of its own, and $CC_HOME/images is a cache of that. Outside a cluster these do nothing. */
#ifndef CC_BROKER_IMAGES_SHARED_H
#define CC_BROKER_IMAGES_SHARED_H

#include "host/broker/broker.h"

/* Copies the file at `path` to the store, unless the image is there. Not in a transaction. */
CC_MUST_USE bool cc_image_share(const cc_broker *broker, const char *id, const char *path,
                                cc_error *err);

/* In the transaction that gives the image its row: the copy now lasts as long as such a row. */
CC_MUST_USE bool cc_image_keep_shared(const cc_broker *broker, const char *id, cc_error *err);

/* Writes the image to a new file at `path`, durably. Not in a transaction. */
CC_MUST_USE bool cc_image_fetch(const cc_broker *broker, const char *id, const char *path,
                                cc_error *err);

/* Removes the copies of images that have no row, and of uploads that were given up. */
CC_MUST_USE bool cc_images_unshare(const cc_broker *broker, cc_error *err);

#endif
