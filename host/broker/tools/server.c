#include "host/broker/tools/server.h"

#include <curl/curl.h>

#include "common/random_hex.h"
#include "common/text.h"
#include "host/broker/launch/spec.h"
#include "host/broker/policy/policy.h"
#include "host/broker/secrets/values.h"

#define WHAT "the tool server"
#define FORMAT_VERSION 1
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define ID_SIZE 21
#define SETTINGS_MAX ((size_t)64 << 10)
#define ADDRESSES_MAX 16
#define WORDS_MAX 256
#define TIMEOUT_DEFAULT_S 300
#define TIMEOUT_MAX_S 86400
#define REPLY_MIN 1024
#define REPLY_DEFAULT (1 << 20)

CC_DEFINE_DROP(CURLU, curl_url_cleanup)

void cc_tool_server_drop(cc_tool_server *server) {
    json_decref(CC_MOVE(server->document));
}

/* "" if the URL has none. The whole URL fits `out`, so each part does. */
static const char *url_part(CURLU *url, CURLUPart part, char out[CC_TOOL_URL_SIZE]) {
    char *text = NULL;
    bool found = curl_url_get(url, part, &text, 0) == CURLUE_OK;
    (void)snprintf(out, CC_TOOL_URL_SIZE, "%s", found ? text : "");
    curl_free(text);
    return out;
}

static bool read_url(cc_tool_server *server, cc_error *err) {
    CC_AUTO(CURLU) *url = curl_url();
    char part[CC_TOOL_URL_SIZE];
    server->tls = strncmp(server->url, "https://", strlen("https://")) == 0;
    if ((!server->tls && strncmp(server->url, "http://", strlen("http://")) != 0) ||
        strlen(server->url) >= CC_TOOL_URL_SIZE ||
        !cc_text_is_printable(cc_bytes_of_text(server->url)) ||
        curl_url_set(url, CURLUPART_URL, server->url, 0) != CURLUE_OK) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "url is such as https://mcp.example.com/mcp, and under %d bytes",
                       CC_TOOL_URL_SIZE);
    }
    if (*url_part(url, CURLUPART_USER, part) != '\0' ||
        *url_part(url, CURLUPART_PASSWORD, part) != '\0') {
        return CC_FAIL(err, CC_ERR_USAGE, "url holds a credential: store it, and name the secret");
    }
    if (!cc_host_normalise(url_part(url, CURLUPART_HOST, part), server->host, err)) {
        return false;
    }
    uint64_t port = server->tls ? 443 : 80;
    bool has_port = *url_part(url, CURLUPART_PORT, part) != '\0';
    if (has_port && !cc_number_parse(part, "the URL's port", 1, UINT16_MAX, &port, err)) {
        return false;
    }
    server->port = (uint16_t)port;
    bool ipv6 = strchr(server->host, ':') != NULL;
    (void)snprintf(server->authority, sizeof server->authority, "%s%s%s%s%.5s", ipv6 ? "[" : "",
                   server->host, ipv6 ? "]" : "", has_port ? ":" : "", part);
    (void)url_part(url, CURLUPART_PATH, server->path);
    bool has_query = *url_part(url, CURLUPART_QUERY, part) != '\0';
    return snprintf(server->target, sizeof server->target, "%s%s%s", server->path,
                    has_query ? "?" : "", part) < (int)sizeof server->target ||
           CC_FAIL(err, CC_ERR_USAGE, "url is too long");
}

static bool read_http(cc_tool_server *server, cc_error *err) {
    json_t *common = NULL;
    if (!cc_json_unpack(server->settings, WHAT " with a url", err,
                        "{s:s, s?s, s?o, s?o, s?o, s?o, s?o !}", "url", &server->url, "secret",
                        &server->secret, "addresses", &server->addresses, "rules", &common,
                        "timeout", &common, "maxReplyBytes", &common, "fence", &common)) {
        return false;
    }
    bool sound = server->addresses == NULL || cc_is_text_list(server->addresses, ADDRESSES_MAX);
    for (size_t i = 0; sound && i < json_array_size(server->addresses); i++) {
        cc_address_range range;
        sound = cc_range_parse(json_string_value(json_array_get(server->addresses, i)), &range) &&
                cc_range_names_any(&range);
    }
    return sound ? read_url(server, err)
                 : CC_FAIL(err, CC_ERR_USAGE,
                           "addresses lists 1 to %d addresses or ranges that are not public, such "
                           "as 10.0.0.0/8",
                           ADDRESSES_MAX);
}

/* What describes its sandbox is checked when that is made, which registering it does. */
static bool read_stdio(cc_tool_server *server, cc_error *err) {
    const char *image = NULL;
    json_t *other = NULL;
    return cc_json_unpack(server->settings, WHAT " without a url", err,
                          "{s:s, s:o, s?o, s?o, s?o, s?o, s?o, s?o, s?o, s?o, s?o, s?o !}", "image",
                          &image, "command", &server->command, "envVars", &other, "secrets", &other,
                          "allow", &other, "cpus", &other, "memoryMB", &other, "diskMB", &other,
                          "rules", &other, "timeout", &other, "maxReplyBytes", &other, "fence",
                          &other) &&
           (cc_is_text_list(server->command, WORDS_MAX) ||
            CC_FAIL(err, CC_ERR_USAGE, "command lists 1 to %d words", WORDS_MAX));
}

bool cc_tool_server_open(json_t *document, cc_tool_server *out, cc_error *err) {
    *out = (cc_tool_server){.document = json_incref(document),
                            .timeout_s = TIMEOUT_DEFAULT_S,
                            .reply_max = REPLY_DEFAULT};
    if (cc_json_integer(document, "version") != FORMAT_VERSION) {
        return CC_FAIL(err, CC_ERR_CONFLICT, "a later release registered " WHAT ": add it again");
    }
    int by_owner = 0;
    int fence = 1;
    if (!cc_json_unpack(document, WHAT, err, "{s:s, s:s, s:s, s:b, s?s, s?o, s:o}", "tenant",
                        &out->tenant, "name", &out->name, "id", &out->id, "byOwner", &by_owner,
                        "imageID", &out->image_id, "rules", &out->rules, "settings",
                        &out->settings) ||
        !cc_json_unpack(out->settings, WHAT, err, "{s?b}", "fence", &fence)) {
        return false;
    }
    out->by_owner = by_owner != 0;
    out->fence = fence != 0;
    return cc_spec_read_number(out->settings, "timeout", 1, TIMEOUT_MAX_S, &out->timeout_s, err) &&
           cc_spec_read_number(out->settings, "maxReplyBytes", REPLY_MIN, CC_TOOL_MESSAGE_MAX,
                               &out->reply_max, err) &&
           (json_object_get(out->settings, "url") != NULL ? read_http : read_stdio)(out, err);
}

/* Those addresses are the broker's own surroundings, which are not the tenant's to give away. */
static bool check_reach(const cc_caller *caller, const cc_tool_server *server, cc_error *err) {
    cc_address literal;
    bool is_private = server->addresses != NULL || (cc_address_parse(server->host, &literal) &&
                                                    cc_address_kind(&literal, NULL) != NULL);
    return !is_private || caller->role >= CC_ROLE_OPERATOR ||
           CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "only an operator may register a server at an address that is not public");
}

bool cc_tool_server_new(const cc_caller *caller, const char *tenant, const char *name,
                        json_t *settings, const char *image_id, cc_tool_server *out,
                        cc_error *err) {
    if (!cc_is_word(name, NAME_LETTERS, CC_TOOL_SERVER_NAME_MAX) || name[0] == '-') {
        return CC_FAIL(err, CC_ERR_USAGE, "a tool server's name is 1 to %d of a-z, 0-9 and -",
                       CC_TOOL_SERVER_NAME_MAX);
    }
    if (json_dumpb(settings, NULL, 0, JSON_COMPACT) > SETTINGS_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "a registration is at most %zu bytes", SETTINGS_MAX);
    }
    json_t *written = json_object_get(settings, "rules");
    CC_AUTO(json_t) *rules = NULL;
    CC_AUTO(json_t) *document = NULL;
    char id[ID_SIZE];
    return (written == NULL || cc_tool_rules_read(written, &rules, err)) &&
           cc_random_hex(id, sizeof id, err) &&
           cc_json_pack(&document, err, "{s:i, s:s, s:s, s:s, s:b, s:s*, s:O*, s:O}", "version",
                        FORMAT_VERSION, "tenant", tenant, "name", name, "id", id, "byOwner",
                        caller->local, "imageID", image_id, "rules", rules, "settings", settings) &&
           cc_tool_server_open(document, out, err) && check_reach(caller, out, err);
}

static bool names(const char *text, const cc_address *address) {
    cc_address_range range;
    return cc_range_parse(text, &range) && cc_range_names(&range, address);
}

bool cc_tool_server_check_address(const cc_tool_server *server, const cc_address *address,
                                  cc_error *err) {
    const char *kind = cc_address_kind(address, NULL);
    if (kind == NULL) {
        return server->tls ||
               CC_FAIL(err, CC_ERR_UNTRUSTED, "%s is on the internet, so its URL must be https",
                       server->host);
    }
    bool named = names(server->host, address);
    for (size_t i = 0; !named && i < json_array_size(server->addresses); i++) {
        named = names(json_string_value(json_array_get(server->addresses, i)), address);
    }
    char text[INET6_ADDRSTRLEN];
    return named || CC_FAIL(err, CC_ERR_UNTRUSTED,
                            "%s is at the %s address %s, which its registration does not name: an "
                            "operator can add it with --address",
                            server->host, kind, cc_address_format(address, text));
}
