#include "host/image/registry/session.h"

#include <string.h>

#include "common/base64.h"
#include "common/json.h"
#include "common/text.h"
#include "host/image/registry/challenge.h"

#define REDIRECTS_MAX 5

void cc_registry_session_drop(cc_registry_session *session) {
    curl_easy_cleanup(CC_MOVE(session->curl));
    cc_registry_login_drop(&session->login);
    cc_buffer_drop(&session->authorization);
}

static bool is_anonymous(const cc_registry_login *login) {
    return login->pair.len == 0 && login->identity_token.len == 0;
}

static bool refuse(const cc_registry_session *session, const cc_transfer_reply *reply,
                   cc_error *err) {
    long status = reply->status;
    if (status == 401 || status == 403) { /* Such a reply may quote the credentials. */
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "access is denied (HTTP %ld): %s", status,
                       is_anonymous(&session->login)
                           ? "check the name, or log in with `docker login` or --username"
                           : "check the name, and the login");
    }
    CC_AUTO(json_t) *body = NULL;
    const char *message = "";
    if (cc_json_parse(cc_buffer_bytes(&reply->complaint), "the reply", &body, err)) {
        message = cc_json_text(json_array_get(json_object_get(body, "errors"), 0), "message");
    }
    cc_code code = status == 429 || status >= 500 ? CC_ERR_UNAVAILABLE : CC_ERR_NOT_FOUND;
    return CC_FAIL(err, code, "the registry answers HTTP %ld %.200s", status, message);
}

static cc_transfer transfer_to(const cc_registry_session *session, const char *url,
                               cc_transfer_sink *sink, void *context) {
    return (cc_transfer){.url = url,
                         .allow_http = session->plain_http,
                         .no_proxy = cc_reference_is_loopback(&session->reference),
                         .ca_file = session->ca_file,
                         .authorization = "",
                         .sink = sink,
                         .context = context};
}

static bool add_field(cc_buffer *form, const char *name, const char *value, cc_error *err) {
    char *escaped = curl_easy_escape(NULL, value, 0);
    bool added = escaped != NULL ? cc_buffer_printf(form, err, "&%s=%s", name, escaped)
                                 : CC_FAIL_MEMORY(err);
    curl_free(escaped);
    return added;
}

static bool write_basic(const cc_registry_login *login, cc_buffer *out, cc_error *err) {
    return login->pair.len == 0 || (cc_buffer_printf(out, err, "Authorization: Basic ") &&
                                    cc_base64_encode(cc_buffer_bytes(&login->pair), out, err));
}

static bool use_token(cc_registry_session *session, const cc_buffer *body, cc_error *err) {
    CC_AUTO(json_t) *answer = NULL;
    if (!cc_json_parse(cc_buffer_bytes(body), "the token service's reply", &answer, err)) {
        return false;
    }
    const char *token = cc_json_text(answer, "token");
    token = token[0] != '\0' ? token : cc_json_text(answer, "access_token");
    return token[0] != '\0' && cc_text_is_printable(cc_bytes_of_text(token))
               ? cc_buffer_printf(&session->authorization, err, "Authorization: Bearer %s", token)
               : CC_FAIL(err, CC_ERR_MALFORMED, "the token service gives no usable token");
}

/* Docker's token specification: a GET with the password, or a POST with a refresh token. */
static bool fetch_token(cc_registry_session *session, const cc_registry_challenge *challenge,
                        cc_error *err) {
    const cc_buffer *refresh = &session->login.identity_token;
    CC_AUTO(cc_buffer) form = {0};
    CC_AUTO(cc_buffer) url = {0};
    CC_AUTO(cc_buffer) basic = {0};
    CC_AUTO(cc_buffer) body = {0};
    CC_AUTO(cc_transfer_reply) reply = {0};
    cc_transfer transfer = transfer_to(session, challenge->realm, cc_transfer_collect, &body);
    if (!cc_buffer_printf(&form, err, "scope=repository:%s:pull", session->reference.repository) ||
        (challenge->service[0] != '\0' && !add_field(&form, "service", challenge->service, err))) {
        return false;
    }
    if (refresh->len > 0) {
        if (!cc_buffer_printf(&form, err, "&grant_type=refresh_token&client_id=cc-sandbox") ||
            !add_field(&form, "refresh_token", cc_buffer_text(refresh), err)) {
            return false;
        }
        transfer.form = cc_buffer_text(&form);
    } else {
        if (!write_basic(&session->login, &basic, err) ||
            !cc_buffer_printf(&url, err, "%s%c%s", challenge->realm,
                              strchr(challenge->realm, '?') != NULL ? '&' : '?',
                              cc_buffer_text(&form))) {
            return false;
        }
        transfer.url = cc_buffer_text(&url);
        transfer.authorization = cc_buffer_text(&basic);
    }
    return cc_transfer_run(session->curl, &transfer, &reply, err) &&
           (reply.status == 200 ? use_token(session, &body, err) : refuse(session, &reply, err));
}

static bool log_in(cc_registry_session *session, cc_error *err) {
    cc_registry_challenge challenge;
    cc_buffer_drop(&session->authorization);
    return cc_registry_challenge_parse(cc_transfer_header(session->curl, "WWW-Authenticate"),
                                       &challenge, err) &&
           (!is_anonymous(&session->login) ||
            cc_registry_login_find(session->reference.host, &session->login, err)) &&
           (challenge.is_bearer ? fetch_token(session, &challenge, err)
                                : write_basic(&session->login, &session->authorization, err));
}

/* *at_registry says whether the last reply came from the registry itself. */
static bool follow(cc_registry_session *session, const char *path, cc_transfer transfer,
                   cc_transfer_reply *reply, bool *at_registry, cc_error *err) {
    CC_AUTO(cc_buffer) origin = {0};
    CC_AUTO(cc_buffer) url = {0};
    if (!cc_buffer_printf(&origin, err, "%s://%s/", session->plain_http ? "http" : "https",
                          session->reference.host) ||
        !cc_buffer_printf(&url, err, "%s%s", cc_buffer_text(&origin), path)) {
        return false;
    }
    *at_registry = true;
    for (int redirects = 0; redirects <= REDIRECTS_MAX; redirects++) {
        *at_registry =
            *at_registry && cc_bytes_start_with(cc_buffer_bytes(&url), cc_buffer_bytes(&origin));
        transfer.url = cc_buffer_text(&url);
        transfer.authorization = *at_registry ? cc_buffer_text(&session->authorization) : "";
        if (!cc_transfer_run(session->curl, &transfer, reply, err)) {
            return false;
        }
        session->has_answered = true;
        char *next = NULL;
        (void)curl_easy_getinfo(session->curl, CURLINFO_REDIRECT_URL, &next);
        if (reply->status / 100 != 3 || next == NULL) {
            return true;
        }
        cc_buffer_drop(&url);
        if (!cc_buffer_printf(&url, err, "%s", next)) {
            return false;
        }
    }
    return CC_FAIL(err, CC_ERR_LIMIT, "the registry redirects over %d times", REDIRECTS_MAX);
}

bool cc_registry_session_get(cc_registry_session *session, const char *kind, const char *name,
                             cc_transfer_sink *sink, void *context, cc_error *err) {
    cc_path path;
    session->curl = session->curl != NULL ? session->curl : curl_easy_init();
    if (session->curl == NULL) {
        return CC_FAIL(err, CC_ERR_INTERNAL, "cannot start libcurl");
    }
    if (!cc_path_format(&path, err, "v2/%s/%s/%s", session->reference.repository, kind, name)) {
        return false;
    }
    CC_AUTO(cc_transfer_reply) reply = {0};
    for (bool has_logged_in = false;;) {
        bool at_registry = false;
        if (!follow(session, path.text, transfer_to(session, NULL, sink, context), &reply,
                    &at_registry, err)) {
            if (reply.failure != CURLE_SSL_CONNECT_ERROR || session->has_answered ||
                session->plain_http || !cc_reference_is_loopback(&session->reference)) {
                return false;
            }
            session->plain_http = true;
        } else if (reply.status != 401 || !at_registry || has_logged_in) {
            return reply.status == 200 || refuse(session, &reply, err);
        } else if (log_in(session, err)) {
            has_logged_in = true;
        } else {
            return false;
        }
    }
}
