/* Stands for every host: it takes each connection to its socket as a link, and is that link's
 * launcher and guest. */
#ifndef CC_LOAD_HOST_H
#define CC_LOAD_HOST_H

#include "common/cleanup.h"
#include "common/error.h"

typedef struct cc_load_host cc_load_host;

/* Its socket is broker.sock in `folder`, as in a home. */
CC_MUST_USE bool cc_load_host_start(const char *folder, cc_load_host **out, cc_error *err);

/* Waits until the broker has closed every link. */
void cc_load_host_free(cc_load_host *host);
CC_DEFINE_DROP(cc_load_host, cc_load_host_free)

/* The links that are open now. */
size_t cc_load_host_guests(const cc_load_host *host);

#endif
