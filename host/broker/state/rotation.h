/* Replacing the master key. The caller holds the home's lock.
 *
 * The new key's file is written beside the old one. One transaction then reseals the database and
 * notes that file's digest. Last, the file takes the old one's place. So after a crash, the note
 * says which of the two is in use. */
#ifndef CC_BROKER_ROTATION_H
#define CC_BROKER_ROTATION_H

#include "host/broker/state/master_key.h"
#include "host/broker/state/state.h"

typedef struct {
    size_t resealed;
    size_t damaged; /* These did not open with the old key, and are left as they were. */
} cc_rotation;

/* After this, `state` is good only for dropping. */
CC_MUST_USE bool cc_rotation_run(const char *home, const cc_state *state,
                                 const cc_key_protection *protection, cc_rotation *out,
                                 cc_error *err);

/* Completes or abandons one that was cut short, if there is one. */
CC_MUST_USE bool cc_rotation_settle(const char *home, cc_database *database, cc_error *err);

#endif
