/* Goes through the names in a folder. */
#ifndef CC_GUEST_SUPERVISOR_FOLDER_H
#define CC_GUEST_SUPERVISOR_FOLDER_H

#include "guest-init/supervisor/job.h"

/* `path` ends in a name that `folder` holds. A link to a folder is not a folder. */
typedef bool cc_folder_visit(void *context, int folder, const char *path, bool is_folder,
                             cc_error *err);

/* Visits what is in `folder`, whose path is `path`, in the order of the names' bytes. */
CC_MUST_USE bool cc_folder_each(cc_job *job, int folder, const char *path, cc_folder_visit *visit,
                                void *context, cc_error *err);

/* Opens a visited folder; -1 if it has gone, or has become a link. */
int cc_folder_enter(int folder, const char *path);

#endif
