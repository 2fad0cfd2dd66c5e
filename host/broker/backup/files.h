/* The files of a home that a backup holds: all but the database's, the logs and the sockets. */
#ifndef CC_BROKER_BACKUP_FILES_H
#define CC_BROKER_BACKUP_FILES_H

#include "common/error.h"

#define CC_BACKUP_MANIFEST "backup.json"

/* Copies those that `to` lacks. It replaces only an image or a snapshot's object that has grown.
 * A file that goes away meanwhile is no error. */
CC_MUST_USE bool cc_backup_copy_files(const char *from, const char *to, cc_error *err);

CC_MUST_USE bool cc_backup_copy_file(const char *from, const char *to, cc_error *err);

/* Fails with CC_ERR_CONFLICT if `other` has the file `name`, and `folder` has not the same. */
CC_MUST_USE bool cc_backup_check_same(const char *folder, const char *other, const char *name,
                                      cc_error *err);

/* Waits until all that was written to the folder is on the disk. */
CC_MUST_USE bool cc_backup_sync(const char *folder, cc_error *err);

#endif
