/* Changes in a folder, through inotify, as CC_CALL_ITEM frames. */
#ifndef CC_GUEST_SUPERVISOR_WATCH_H
#define CC_GUEST_SUPERVISOR_WATCH_H

#include "guest-init/supervisor/job.h"

/* Sends each event as it happens. */
cc_work cc_watch_stream;

/* Keeps the events, and sends those so far to each stream that it is handed. */
cc_work cc_watch_keep;

#endif
