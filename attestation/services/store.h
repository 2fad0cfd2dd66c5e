/* One URL's place in the disk cache: its last good reply, a lock for whoever fetches it, and a
 * note of the last fetch that gave no good reply. Reading a reply needs no lock. */
#ifndef CC_ATTESTATION_SERVICES_STORE_H
#define CC_ATTESTATION_SERVICES_STORE_H

#include "attestation/services/record.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"

#define CC_STORE_REPLIES_MAX 16384

/* `CC_AUTO(cc_store) store = CC_STORE_CLOSED;`
 * A cache that cannot be used is no reason to fail. It finds nothing, keeps nothing, grants every
 * lock, and says why in `trouble`. */
typedef struct {
    const char *url; /* Borrowed. NULL unless the folder can be read. */
    cc_path folder;
    char name[CC_HEX_SIZE(32)];
    int lock;
    cc_error trouble; /* The message is empty if there was none. */
} cc_store;

#define CC_STORE_CLOSED ((cc_store){.lock = -1})

/* A NULL `folder` is the user's cache. */
void cc_store_open(cc_store *store, const char *folder, const char *url);

/* Releases the lock. */
void cc_store_drop(cc_store *store);

/* Excludes other threads and processes. False if one of them still holds it at the deadline. */
CC_MUST_USE bool cc_store_lock(cc_store *store, cc_deadline deadline);

/* These are false if there is none, or it is damaged. A note is read under the lock. */
CC_MUST_USE bool cc_store_read_reply(const cc_store *store, cc_record *out);
CC_MUST_USE bool cc_store_read_note(const cc_store *store, cc_record *out);

/* Under the lock. A reply replaces the note too. */
void cc_store_write_reply(cc_store *store, const cc_record *reply);
void cc_store_write_note(cc_store *store, const cc_record *note);

#endif
