#include "host/broker/approvals/webhooks.h"

#include <curl/curl.h>
#include <string.h>

#include "common/base64.h"
#include "common/json_time.h"
#include "common/random_hex.h"
#include "host/broker/policy/names.h"

#define WEBHOOKS_MAX 8  /* For one tenant. */
#define QUEUED_MAX 1000 /* For one webhook. */
#define URL_MAX 2048
#define KEY_SIZE 32
#define MESSAGE_ID_SIZE 33
#define MESSAGE_VERSION 1
#define PURPOSE_SIZE (sizeof "webhook " + CC_WEBHOOK_ID_SIZE)
#define COLUMNS "id, origin, created_ms, delivered_ms, failure"

CC_DEFINE_DROP(CURLU, curl_url_cleanup)

static const char *purpose_of(const char *id, char out[PURPOSE_SIZE]) {
    (void)snprintf(out, PURPOSE_SIZE, "webhook %s", id);
    return out;
}

/* Leaves `out` empty if the URL lacks that part. */
static bool take_part(CURLU *url, CURLUPart part, char out[URL_MAX]) {
    char *text = NULL;
    bool found = curl_url_get(url, part, &text, CURLU_DEFAULT_PORT) == CURLUE_OK;
    (void)snprintf(out, URL_MAX, "%s", found ? text : "");
    curl_free(text);
    return found;
}

static bool read_url(const char *text, bool private, json_t **out, cc_error *err) {
    char scheme[URL_MAX], name[URL_MAX], port[URL_MAX], path[URL_MAX], query[URL_MAX];
    char host[CC_HOST_SIZE];
    CC_AUTO(CURLU) *url = curl_url();
    if (url == NULL || strlen(text) >= URL_MAX || !cc_text_is_printable(cc_bytes_of_text(text)) ||
        curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK ||
        take_part(url, CURLUPART_USER, name) || !take_part(url, CURLUPART_SCHEME, scheme) ||
        !take_part(url, CURLUPART_HOST, name) || !take_part(url, CURLUPART_PORT, port) ||
        !take_part(url, CURLUPART_PATH, path) || !cc_host_normalise(name, host, err)) {
        return CC_FAIL(
            err, CC_ERR_USAGE,
            "a webhook's URL is https://HOST[:PORT]/PATH, in less than %d bytes of ASCII", URL_MAX);
    }
    bool tls = strcmp(scheme, "https") == 0;
    if (!tls && !(private && strcmp(scheme, "http") == 0)) {
        return CC_FAIL(
            err, CC_ERR_USAGE,
            "a webhook's URL starts with https://; only a private one's may with http://");
    }
    bool has_query = take_part(url, CURLUPART_QUERY, query);
    bool usual = strcmp(port, tls ? "443" : "80") == 0;
    return cc_json_pack(out, err, "{ss sI sb ss++ ss++ sb}", "host", host, "port",
                        (json_int_t)strtol(port, NULL, 10), "tls", tls, "authority", name,
                        usual ? "" : ":", usual ? "" : port, "target", path, has_query ? "?" : "",
                        query, "private", private);
}

static bool add_secret(json_t *webhook, cc_error *err) {
    CC_AUTO(cc_secret) *key = NULL;
    CC_AUTO(cc_buffer) text = {0};
    return cc_secret_new(KEY_SIZE, &key, err) && cc_random(cc_secret_data(key), KEY_SIZE, err) &&
           cc_buffer_printf(&text, err, CC_WEBHOOK_SECRET_PREFIX) &&
           cc_base64_encode(cc_secret_bytes(key), &text, err) &&
           (json_object_set_new(webhook, "secret", json_string(cc_buffer_text(&text))) == 0 ||
            CC_FAIL_MEMORY(err));
}

/* `secret` may be NULL. */
static bool describe(const json_t *row, const char *secret, json_t **out, cc_error *err) {
    json_int_t delivered_ms = cc_json_integer(row, "delivered_ms");
    return cc_json_pack(out, err, "{ss ss ss* so so sO sI}", "id", cc_json_text(row, "id"),
                        "origin", cc_json_text(row, "origin"), "secret", secret, "createdAt",
                        cc_json_time(cc_json_integer(row, "created_ms")), "deliveredAt",
                        delivered_ms == 0 ? json_null() : cc_json_time(delivered_ms), "failure",
                        json_object_get(row, "failure"), "queued", cc_json_integer(row, "queued"));
}

static bool select_all(cc_database *database, const char *tenant, json_t **rows, cc_error *err) {
    return cc_database_run(
        database,
        "SELECT " COLUMNS
        ", (SELECT count(*) FROM webhook_messages WHERE webhook = webhooks.id) AS queued "
        "FROM webhooks WHERE tenant = $1 ORDER BY created_ms, id",
        json_pack("[s]", tenant), rows, err);
}

bool cc_webhook_add(const cc_state *state, const char *tenant, const char *url, bool private,
                    json_t **out, cc_error *err) {
    CC_AUTO(json_t) *others = NULL;
    CC_AUTO(json_t) *webhook = NULL;
    CC_AUTO(json_t) *row = NULL;
    CC_AUTO(cc_buffer) sealed = {0};
    char id[CC_WEBHOOK_ID_SIZE];
    char purpose[PURPOSE_SIZE];
    return select_all(state->database, tenant, &others, err) &&
           (json_array_size(others) < WEBHOOKS_MAX ||
            CC_FAIL(err, CC_ERR_LIMIT, "a tenant has at most %d webhooks: remove one",
                    WEBHOOKS_MAX)) &&
           read_url(url, private, &webhook, err) && add_secret(webhook, err) &&
           cc_random_hex(id, sizeof id, err) &&
           cc_vault_seal_json(state->vault, purpose_of(id, purpose), webhook, &sealed, err) &&
           cc_database_get(
               state->database,
               "INSERT INTO webhooks (id, tenant, origin, sealed, created_ms) VALUES ($1, $2, $3, "
               "$4, $5) RETURNING " COLUMNS,
               json_pack("[s s s+ s I]", id, tenant,
                         json_is_true(json_object_get(webhook, "tls")) ? "https://" : "http://",
                         cc_json_text(webhook, "authority"), cc_buffer_text(&sealed),
                         (json_int_t)cc_unix_ms()),
               &row, err) &&
           describe(row, cc_json_text(webhook, "secret"), out, err);
}

static bool check_found(const json_t *row, cc_error *err) {
    return row != NULL || CC_FAIL(err, CC_ERR_NOT_FOUND, "the webhook was not found");
}

bool cc_webhook_remove(cc_database *database, const char *tenant, const char *id, json_t **out,
                       cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(database,
                           "DELETE FROM webhooks WHERE id = $1 AND tenant = $2 RETURNING " COLUMNS,
                           json_pack("[s s]", id, tenant), &row, err) &&
           check_found(row, err) &&
           cc_database_run(database, "DELETE FROM webhook_messages WHERE webhook = $1",
                           json_pack("[s]", id), NULL, err) &&
           describe(row, NULL, out, err);
}

bool cc_webhooks_list(cc_database *database, const char *tenant, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    if (!select_all(database, tenant, &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *description = NULL;
        if (!describe(json_array_get(rows, i), NULL, &description, err)) {
            return false;
        }
        (void)json_array_set_new(rows, i, description);
    }
    *out = CC_MOVE(rows);
    return true;
}

bool cc_webhook_open(const cc_state *state, const char *id, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    char purpose[PURPOSE_SIZE];
    return cc_database_get(state->database, "SELECT sealed FROM webhooks WHERE id = $1",
                           json_pack("[s]", id), &row, err) &&
           check_found(row, err) &&
           cc_vault_unseal_json(state->vault, purpose_of(id, purpose), cc_json_text(row, "sealed"),
                                out, err);
}

/* A receiver that is far behind misses messages, and holds up no approval. */
static bool enqueue(cc_database *database, const json_t *webhook, const char *body, cc_error *err) {
    char id[MESSAGE_ID_SIZE];
    return cc_json_integer(webhook, "queued") >= QUEUED_MAX ||
           (cc_random_hex(id, sizeof id, err) &&
            cc_database_run(database,
                            "INSERT INTO webhook_messages (id, webhook, body, attempts, due_ms) "
                            "VALUES ($1, $2, $3, 0, $4)",
                            json_pack("[s+ s s I]", "msg_", id, cc_json_text(webhook, "id"), body,
                                      (json_int_t)cc_unix_ms()),
                            NULL, err));
}

bool cc_webhooks_post(cc_database *database, const json_t *approval, cc_error *err) {
    CC_AUTO(json_t) *webhooks = NULL;
    CC_AUTO(json_t) *message = NULL;
    CC_AUTO(cc_buffer) body = {0};
    bool queued = select_all(database, cc_json_text(approval, "tenant"), &webhooks, err) &&
                  cc_json_pack(&message, err, "{si ss+ so so}", "version", MESSAGE_VERSION, "type",
                               "approval.", cc_json_text(approval, "state"), "timestamp",
                               cc_json_time(cc_unix_ms()), "data", json_deep_copy(approval)) &&
                  cc_json_dump(message, JSON_COMPACT, &body, err);
    for (size_t i = 0; queued && i < json_array_size(webhooks); i++) {
        queued = enqueue(database, json_array_get(webhooks, i), cc_buffer_text(&body), err);
    }
    return queued;
}
