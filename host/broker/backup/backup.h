/* Backing a deployment up, restoring it, and moving it to PostgreSQL (docs/database.md).
 * A backup is a folder like a home, whose database is a state.db whichever engine it came from.
 * None of these opens the master key. Each sets *summary to an object with "rows" and "events". */
#ifndef CC_BROKER_BACKUP_H
#define CC_BROKER_BACKUP_H

#include "common/json.h"

/* Brokers may be running. `folder` must not exist. The summary also has "storeIncluded", and
 * "missing": how many images and snapshots' objects the database names and the home lacked. */
CC_MUST_USE bool cc_backup_make(const char *home, const char *folder, json_t **summary,
                                cc_error *err);

/* Into a home and a database that no broker has used. One that failed can be run again. */
CC_MUST_USE bool cc_backup_restore(const char *home, const char *folder, json_t **summary,
                                   cc_error *err);

/* From the home's state.db, to the unused PostgreSQL database that its settings name. */
CC_MUST_USE bool cc_backup_move(const char *home, json_t **summary, cc_error *err);

#endif
