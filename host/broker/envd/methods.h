/* The calls of E2B's envd (docs/envd.md). Each becomes a call to the sandbox's supervisor. */
#ifndef CC_BROKER_ENVD_METHODS_H
#define CC_BROKER_ENVD_METHODS_H

#include "host/broker/envd/rpc.h"

/* commands.c */
cc_rpc_method cc_envd_start, cc_envd_connect;

/* processes.c */
cc_rpc_method cc_envd_list, cc_envd_send_input, cc_envd_stream_input, cc_envd_close_stdin,
    cc_envd_send_signal, cc_envd_update;

/* filesystem.c */
cc_rpc_method cc_envd_stat, cc_envd_list_dir, cc_envd_make_dir, cc_envd_move, cc_envd_remove,
    cc_envd_watch_dir, cc_envd_create_watcher, cc_envd_get_watcher_events, cc_envd_remove_watcher;

/* download.c and upload.c */
cc_rpc_method cc_envd_download, cc_envd_upload;

#endif
