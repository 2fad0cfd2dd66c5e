#include "host/cli/client.h"

#include <curl/curl.h>
#include <poll.h>
#include <string.h>

#include "host/cli/cli.h"
#include "host/cli/login.h"
#include "host/cli/query.h"
#include "host/home/home.h"

#define REPLY_MAX ((size_t)16 << 20)
#define CONNECT_TIMEOUT_S 20L
#define TRANSFER_BUFFER_SIZE (256L << 10)

typedef struct curl_slist header_list;
CC_DEFINE_DROP(header_list, curl_slist_free_all)

struct cc_client {
    CURL *curl;
    cc_path home;
    json_t *login; /* NULL for the socket. */
    cc_home_socket place;
    int socket; /* libcurl's. */
    int give_up;
    header_list *headers;
};

/* One request under way. */
typedef struct {
    cc_client *client;
    const cc_http_request *request;
    cc_body_sink *sink;
    void *context;
    cc_buffer refusal;
    bool failed; /* A callback has filled `err`. */
    cc_error *err;
} transfer;

static void transfer_drop(transfer *self) {
    cc_buffer_drop(&self->refusal);
}

/* Each setting that protects the key is checked, since libcurl may be built without it. */
static bool use_login(cc_client *client, cc_error *err) {
    CURL *curl = client->curl;
    const char *ca = cc_json_text(client->login, "ca");
    CC_AUTO_FREE char *pem = strdup(ca);
    struct curl_blob blob = {pem, strlen(ca), CURL_BLOB_COPY};
    if (pem == NULL || curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") != CURLE_OK ||
        curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) != CURLE_OK ||
        (blob.len > 0 && (curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob) != CURLE_OK ||
                          curl_easy_setopt(curl, CURLOPT_CAINFO, NULL) != CURLE_OK ||
                          curl_easy_setopt(curl, CURLOPT_CAPATH, NULL) != CURLE_OK))) {
        return CC_FAIL(err, CC_ERR_SYSTEM, "this libcurl cannot pin a CA: use its OpenSSL build");
    }
    (void)curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
    (void)curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    (void)curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    return cc_client_add_header(client, "X-API-Key", cc_json_text(client->login, "key"), err);
}

bool cc_client_new(cc_client **out, cc_error *err) {
    cc_path home;
    CC_AUTO(json_t) *login = NULL;
    return cc_home_find(&home, err) && cc_login_read(home.text, &login, err) &&
           cc_client_new_for(login, out, err);
}

bool cc_client_new_for_person(cc_client **out, cc_error *err) {
    cc_path home;
    CC_AUTO(json_t) *login = NULL;
    if (!cc_home_find(&home, err) || !cc_login_read(home.text, &login, err)) {
        return false;
    }
    json_t *key = json_object_get(login, CC_LOGIN_APPROVER_KEY);
    return (key == NULL || json_object_set(login, "key", key) == 0 || CC_FAIL_MEMORY(err)) &&
           cc_client_new_for(login, out, err);
}

bool cc_client_new_for(json_t *login, cc_client **out, cc_error *err) {
    CC_AUTO(cc_client) *client = calloc(1, sizeof *client);
    if (client == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *client = (cc_client){
        .curl = curl_easy_init(), .login = json_incref(login), .place.folder = -1, .socket = -1};
    if (client->curl == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!cc_home_find(&client->home, err) ||
        !(login != NULL ? use_login(client, err)
                        : cc_home_socket_open(client->home.text, &client->place, err))) {
        return false;
    }
    *out = CC_MOVE(client);
    return true;
}

void cc_client_free(cc_client *client) {
    if (client != NULL) {
        curl_easy_cleanup(client->curl);
        curl_slist_free_all(client->headers);
        cc_home_socket_drop(&client->place);
        json_decref(client->login);
        free(client);
    }
}

const char *cc_client_home(const cc_client *client) {
    return client->home.text;
}

bool cc_client_is_remote(const cc_client *client) {
    return client->login != NULL;
}

bool cc_client_is_person(const cc_client *client) {
    return client->login == NULL ||
           json_equal(json_object_get(client->login, "key"),
                      json_object_get(client->login, CC_LOGIN_APPROVER_KEY));
}

const char *cc_client_reply_header(cc_client *client, const char *name) {
    struct curl_header *header = NULL;
    return curl_easy_header(client->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : NULL;
}

static bool add_line(header_list **list, const char *line, cc_error *err) {
    header_list *longer = curl_slist_append(*list, line);
    *list = longer == NULL ? *list : longer;
    return longer != NULL || CC_FAIL_MEMORY(err);
}

static bool add_header(header_list **list, const char *name, const char *value, cc_error *err) {
    CC_AUTO(cc_buffer) line = {0};
    return strpbrk(value, "\r\n") != NULL
               ? CC_FAIL(err, CC_ERR_USAGE, "the header %s cannot hold a line break", name)
               : cc_buffer_printf(&line, err, "%s: %s", name, value) &&
                     add_line(list, cc_buffer_text(&line), err);
}

bool cc_client_add_header(cc_client *client, const char *name, const char *value, cc_error *err) {
    return add_header(&client->headers, name, value, err);
}

static int check_give_up(void *client, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                         curl_off_t sent) {
    (void)to_get;
    (void)got;
    (void)to_send;
    (void)sent;
    return poll(&(struct pollfd){((cc_client *)client)->give_up, POLLIN, 0}, 1, 0) > 0;
}

void cc_client_give_up_on(cc_client *client, int fd) {
    client->give_up = fd;
    (void)curl_easy_setopt(client->curl, CURLOPT_XFERINFOFUNCTION, check_give_up);
    (void)curl_easy_setopt(client->curl, CURLOPT_XFERINFODATA, client);
    (void)curl_easy_setopt(client->curl, CURLOPT_NOPROGRESS, 0L);
}

static int note_socket(void *context, curl_socket_t fd, curlsocktype purpose) {
    (void)purpose;
    ((transfer *)context)->client->socket = fd;
    return CURL_SOCKOPT_OK;
}

/* Runs when connected, and before anything is sent. */
static int check_peer(void *context, char *remote, char *local, int remote_port, int local_port) {
    (void)remote;
    (void)local;
    (void)remote_port;
    (void)local_port;
    transfer *self = context;
    if (self->client->login != NULL || cc_home_peer_is_owner(self->client->socket)) {
        return CURL_PREREQFUNC_OK;
    }
    cc_error_set(self->err, CC_ERR_UNTRUSTED, "another user listens on the broker's socket in %s",
                 self->client->home.text);
    self->failed = true;
    return CURL_PREREQFUNC_ABORT;
}

static long status_of(const cc_client *client) {
    long status = 0;
    (void)curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

bool cc_collect_body(void *context, cc_bytes piece, cc_error *err) {
    cc_buffer *buffer = context;
    return buffer->len + piece.len > REPLY_MAX
               ? CC_FAIL(err, CC_ERR_LIMIT, "the broker's reply exceeds %zu bytes", REPLY_MAX)
               : cc_buffer_append(buffer, piece, err);
}

static size_t receive(char *data, size_t size, size_t count, void *context) {
    transfer *self = context;
    cc_bytes piece = {(const uint8_t *)data, size * count};
    self->failed = status_of(self->client) < 300
                       ? !self->sink(self->context, piece, self->err)
                       : !cc_collect_body(&self->refusal, piece, self->err);
    return self->failed ? 0 : piece.len;
}

static size_t supply(char *room, size_t size, size_t count, void *context) {
    transfer *self = context;
    size_t got = 0;
    self->failed = !self->request->source(self->request->source_context, (uint8_t *)room,
                                          size * count, &got, self->err);
    return self->failed ? CURL_READFUNC_ABORT : got;
}

static bool pass_on_refusal(long status, cc_bytes body, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    if (!cc_json_parse(body, "the broker's error", &json, err)) {
        return CC_FAIL_CONTEXT(err, "HTTP status %ld", status);
    }
    cc_code code = status == 400                    ? CC_ERR_USAGE
                   : status == 401 || status == 403 ? CC_ERR_UNTRUSTED
                   : status == 413 || status == 429 ? CC_ERR_LIMIT
                   : status == 404 || status == 502 ? CC_ERR_NOT_FOUND
                   : status == 409                  ? CC_ERR_CONFLICT
                                                    : CC_ERR_SYSTEM;
    return CC_FAIL(err, code, "%s", cc_json_text(json, "message"));
}

static bool format_url(cc_client *client, const cc_http_request *request, cc_buffer *url,
                       cc_error *err) {
    const char *base = client->login == NULL ? "http://broker" : cc_json_text(client->login, "url");
    const char *path = request->path;
    const char *place = request->name == NULL ? NULL : strstr(path, "%s");
    if (place == NULL) {
        return cc_buffer_printf(url, err, "%s%s", base, path);
    }
    char *name = curl_easy_escape(client->curl, request->name, 0);
    bool formatted = name == NULL ? CC_FAIL_MEMORY(err)
                                  : cc_buffer_printf(url, err, "%s%.*s%s%s", base,
                                                     (int)(place - path), path, name, place + 2);
    curl_free(name);
    return formatted;
}

static bool list_headers(const cc_client *client, const char *type, header_list **out,
                         cc_error *err) {
    for (const header_list *at = client->headers; at != NULL; at = at->next) {
        if (!add_line(out, at->data, err)) {
            return false;
        }
    }
    return add_line(out, "Expect:", err) &&
           add_header(out, "Content-Type", type == NULL ? "application/json" : type, err);
}

static void set_body(transfer *self) {
    const cc_http_request *request = self->request;
    CURL *curl = self->client->curl;
    bool streamed = request->source != NULL;
    uint64_t size = streamed ? request->source_size : request->body.len;
    const char *whole = request->body.len == 0 ? "" : (const char *)request->body.data;
    (void)curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                           size == CC_SIZE_UNKNOWN ? -1 : (curl_off_t)size);
    (void)curl_easy_setopt(curl, CURLOPT_POSTFIELDS, streamed ? NULL : whole);
    (void)curl_easy_setopt(curl, CURLOPT_READFUNCTION, supply);
    (void)curl_easy_setopt(curl, CURLOPT_READDATA, self);
    (void)curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, TRANSFER_BUFFER_SIZE);
    (void)curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, TRANSFER_BUFFER_SIZE);
}

static bool explain_loss(const cc_client *client, CURLcode result, cc_error *err) {
    const char *url = cc_json_text(client->login, "url");
    if (client->login == NULL) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the broker was lost (%s): see %s/broker.log",
                       curl_easy_strerror(result), client->home.text);
    }
    if (result == CURLE_PEER_FAILED_VERIFICATION) {
        return CC_FAIL(
            err, CC_ERR_UNTRUSTED,
            "the certificate of %s is not trusted for that name: log in with --ca-file, and "
            "a name that `cc-broker init` was given",
            url);
    }
    return CC_FAIL(err, CC_ERR_UNAVAILABLE,
                   "cannot reach the broker at %s (%s); `cc-sandbox logout` goes back to your own",
                   url, curl_easy_strerror(result));
}

bool cc_client_send(cc_client *client, const cc_http_request *request, cc_body_sink *sink,
                    void *context, cc_error *err) {
    CC_AUTO(cc_buffer) url = {0};
    CC_AUTO(header_list) *headers = NULL;
    if (!format_url(client, request, &url, err) ||
        !list_headers(client, request->type, &headers, err)) {
        return false;
    }
    CC_AUTO(transfer) self = {
        .client = client, .request = request, .sink = sink, .context = context, .err = err};
    CURL *curl = client->curl;
    (void)curl_easy_setopt(curl, CURLOPT_URL, cc_buffer_text(&url));
    (void)curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    (void)curl_easy_setopt(curl, CURLOPT_PROXY, "");
    (void)curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    (void)curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH,
                           client->login == NULL ? client->place.address.sun_path : NULL);
    (void)curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, note_socket);
    (void)curl_easy_setopt(curl, CURLOPT_SOCKOPTDATA, &self);
    (void)curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, check_peer);
    (void)curl_easy_setopt(curl, CURLOPT_PREREQDATA, &self);
    (void)curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    set_body(&self);
    (void)curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    (void)curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    (void)curl_easy_setopt(curl, CURLOPT_WRITEDATA, &self);
    CURLcode result = curl_easy_perform(curl);
    if (self.failed) {
        return false;
    }
    long status = status_of(client);
    if (result != CURLE_OK && self.refusal.len == 0) {
        return explain_loss(client, result, err);
    }
    return status < 300 || pass_on_refusal(status, cc_buffer_bytes(&self.refusal), err);
}

bool cc_client_call(cc_client *client, const char *method, const char *path, const char *name,
                    json_t *body, json_t **reply, cc_error *err) {
    CC_AUTO(json_t) *owned = body;
    CC_AUTO(cc_buffer) sent = {0};
    CC_AUTO(cc_buffer) received = {0};
    if (owned != NULL && !cc_json_dump(owned, JSON_COMPACT, &sent, err)) {
        return false;
    }
    cc_http_request request = {method, path, name, .body = cc_buffer_bytes(&sent)};
    return cc_client_send(client, &request, cc_collect_body, &received, err) &&
           (reply == NULL ||
            cc_json_parse(cc_buffer_bytes(&received), "the broker's reply", reply, err));
}

bool cc_client_list(cc_client *client, const char *path, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *all = json_array();
    const char *next = NULL;
    do {
        CC_AUTO(cc_buffer) target = {0};
        CC_AUTO(json_t) *page = NULL;
        if (!cc_buffer_printf(&target, err, "%s", path) ||
            !cc_query_add(&target, "nextToken", next, err) ||
            !cc_client_call(client, "GET", cc_buffer_text(&target), NULL, NULL, &page, err)) {
            return false;
        }
        if (json_array_extend(all, page) != 0) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "the broker's reply is not a list");
        }
        next = cc_client_reply_header(client, "X-Next-Token");
    } while (next != NULL);
    *out = CC_MOVE(all);
    return true;
}
