/* The file calls that move no contents (docs/supervisor.md). */
#ifndef CC_GUEST_SUPERVISOR_FILES_H
#define CC_GUEST_SUPERVISOR_FILES_H

#include "guest-init/supervisor/job.h"

cc_work cc_files_stat;
cc_work cc_files_list;
cc_work cc_files_make_folder;
cc_work cc_files_move;
cc_work cc_files_remove;

#endif
