/* E2B's /secrets, and revocation. No route gives a value back. */
#include "host/broker/api/route.h"
#include "host/broker/secrets/describe.h"

/* The broker's own user may act for any other, since only it can give them a source. */
static bool open_store(const cc_exchange *exchange, cc_store *store, cc_error *err) {
    const cc_caller *caller = &exchange->caller;
    const char *tenant = cc_exchange_query(exchange, "tenant");
    const char *user = cc_exchange_query(exchange, "user");
    *store = (cc_store){.state = &exchange->broker->state,
                        .viewer = {caller->tenant, caller->user, caller->role >= CC_ROLE_ADMIN},
                        .local = caller->local,
                        .subject = cc_exchange_subject(exchange)};
    if (tenant == NULL && user == NULL) {
        return true;
    }
    if (!caller->local) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "only the broker's own user, on its socket, may act for another");
    }
    CC_AUTO(json_t) *row = NULL;
    store->viewer = (cc_viewer){tenant ?: caller->tenant, user ?: "", false};
    store->subject.tenant = store->viewer.tenant; /* Its admins should see the change. */
    return cc_database_get(
               store->state->database, "SELECT name FROM users WHERE tenant = $1 AND name = $2",
               json_pack("[ss]", store->viewer.tenant, store->viewer.user), &row, err) &&
           (row != NULL || CC_FAIL(err, CC_ERR_NOT_FOUND, "there is no such user in that tenant"));
}

static bool create(cc_exchange *exchange, cc_error *err) {
    cc_store store;
    CC_AUTO(json_t) *body = NULL;
    json_t *description = NULL;
    return open_store(exchange, &store, err) && cc_exchange_json(exchange, &body, err) &&
           cc_store_create(&store, body, &description, err) &&
           cc_reply_json(exchange, 201, description, err);
}

static bool update(cc_exchange *exchange, cc_error *err) {
    cc_store store;
    CC_AUTO(json_t) *body = NULL;
    json_t *description = NULL;
    return open_store(exchange, &store, err) && cc_exchange_json(exchange, &body, err) &&
           cc_store_update(&store, exchange->name, body, &description, err) &&
           cc_reply_json(exchange, 200, description, err);
}

static bool revoke_use(cc_exchange *exchange, cc_error *err) {
    cc_store store;
    CC_AUTO(json_t) *body = exchange->body.len == 0 ? json_object() : NULL;
    json_t *description = NULL;
    return open_store(exchange, &store, err) &&
           (body != NULL || cc_exchange_json(exchange, &body, err)) &&
           cc_store_revoke(&store, exchange->name, body, &description, err) &&
           cc_reply_json(exchange, 200, description, err);
}

static bool get(cc_exchange *exchange, cc_error *err) {
    cc_store store;
    CC_AUTO(cc_stored) record = {0};
    json_t *description = NULL;
    return open_store(exchange, &store, err) &&
           cc_stored_find(store.state, &store.viewer, exchange->name, &record, err) &&
           cc_store_describe(&store, &record, &description, err) &&
           cc_reply_json(exchange, 200, description, err);
}

static bool list(cc_exchange *exchange, cc_error *err) {
    cc_store store;
    cc_page page;
    json_t *items = NULL;
    CC_AUTO(cc_buffer) next = {0};
    return open_store(exchange, &store, err) && cc_exchange_page(exchange, &page, err) &&
           cc_store_list(&store, page.after, page.limit, &items, &next, err) &&
           cc_reply_page(exchange, items, next.len > 0 ? cc_buffer_text(&next) : NULL, err);
}

static bool destroy(cc_exchange *exchange, cc_error *err) {
    cc_store store;
    return open_store(exchange, &store, err) && cc_store_remove(&store, exchange->name, err) &&
           cc_reply_nothing(exchange, err);
}

const cc_route cc_secret_routes[] = {
    {"POST", "/secrets", create, CC_ACCESS_MEMBER, CC_BODY_BUFFERED},
    {"GET", "/secrets", list, CC_ACCESS_MEMBER, CC_BODY_BUFFERED},
    {"GET", "/secrets/*", get, CC_ACCESS_MEMBER, CC_BODY_BUFFERED},
    {"POST", "/secrets/*", update, CC_ACCESS_MEMBER, CC_BODY_BUFFERED},
    {"DELETE", "/secrets/*", destroy, CC_ACCESS_MEMBER, CC_BODY_BUFFERED},
    {"POST", "/secrets/*/revoke", revoke_use, CC_ACCESS_MEMBER, CC_BODY_BUFFERED},
    {0},
};
