/* The tool servers of each tenant, in the database. Nothing here asks who may. */
#ifndef CC_BROKER_TOOLS_STORE_H
#define CC_BROKER_TOOLS_STORE_H

#include "host/broker/state/database.h"
#include "host/broker/tools/server.h"

#define CC_TOOL_SERVERS_MAX 64 /* For a tenant. */

CC_MUST_USE bool cc_tool_server_find(cc_database *database, const char *tenant, const char *name,
                                     cc_tool_server *out, cc_error *err);

/* CC_ERR_CONFLICT if it was removed or registered again since it was found. */
CC_MUST_USE bool cc_tool_server_check_current(cc_database *database, const cc_tool_server *server,
                                              cc_error *err);

/* *out gets an array of documents, for cc_tool_server_open(), by name from `first` on. */
CC_MUST_USE bool cc_tool_servers_list(cc_database *database, const char *tenant, const char *first,
                                      json_t **out, cc_error *err);

/* *out gets an object whose keys are the ids of every tenant's servers. */
CC_MUST_USE bool cc_tool_servers_ids(cc_database *database, json_t **out, cc_error *err);

/* Call these in a transaction. One that is replaced keeps its pins. */
CC_MUST_USE bool cc_tool_server_put(cc_database *database, const cc_tool_server *server,
                                    bool *is_new, cc_error *err);
CC_MUST_USE bool cc_tool_server_remove(cc_database *database, const char *tenant, const char *name,
                                       cc_error *err);

#endif
