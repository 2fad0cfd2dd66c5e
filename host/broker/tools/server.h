/* A tool server's registration (docs/tools.md). No I/O. */
#ifndef CC_BROKER_TOOLS_SERVER_H
#define CC_BROKER_TOOLS_SERVER_H

#include "common/json.h"
#include "host/broker/access/caller.h"
#include "host/broker/policy/address.h"
#include "host/broker/policy/names.h"

#define CC_TOOL_SERVER_NAME_MAX 32
#define CC_TOOL_URL_SIZE 2048
#define CC_TOOL_MESSAGE_MAX ((size_t)8 << 20) /* From a server. */

/* `CC_AUTO(cc_tool_server) server = {0};` The pointers borrow from `document`, which is what is
 * stored and never changes. */
typedef struct {
    json_t *document;
    const char *tenant;
    const char *name;
    const char *id;
    json_t *settings; /* As the admin gave them. */
    json_t *rules;    /* Or NULL. */
    uint32_t timeout_s;
    uint32_t reply_max;
    bool fence;
    bool by_owner; /* The broker's own user registered it, on its socket. */

    /* For Streamable HTTP. `url` is NULL otherwise. */
    bool tls;
    uint16_t port;
    const char *url;
    const char *secret; /* Or NULL. */
    json_t *addresses;  /* Or NULL. */
    char host[CC_HOST_SIZE];
    char authority[CC_HOST_SIZE + sizeof "[]:65535"];
    char path[CC_TOOL_URL_SIZE];
    char target[CC_TOOL_URL_SIZE]; /* The path and the query. */

    /* For stdio. */
    json_t *command;
    const char *image_id;
} cc_tool_server;

void cc_tool_server_drop(cc_tool_server *server);

/* Checks what `caller` asks for. `image_id` is what the name in "image" stands for now, or NULL. */
CC_MUST_USE bool cc_tool_server_new(const cc_caller *caller, const char *tenant, const char *name,
                                    json_t *settings, const char *image_id, cc_tool_server *out,
                                    cc_error *err);

/* From the document of another. */
CC_MUST_USE bool cc_tool_server_open(json_t *document, cc_tool_server *out, cc_error *err);

/* Whether the server may be dialled at that address. A refusal is CC_ERR_UNTRUSTED. */
CC_MUST_USE bool cc_tool_server_check_address(const cc_tool_server *server,
                                              const cc_address *address, cc_error *err);

#endif
