#include "host/cli/client.h"

#include <curl/curl.h>
#include <string.h>

#include "host/cli/cli.h"
#include "host/home/home.h"

#define REPLY_MAX ((size_t)16 << 20)

typedef struct curl_slist header_list;
CC_DEFINE_DROP(header_list, curl_slist_free_all)

struct cc_client {
    CURL *curl;
    cc_path home;
    cc_home_socket place;
    int socket; /* libcurl's. */
    header_list *headers;
};

/* One request under way. */
typedef struct {
    cc_client *client;
    cc_body_sink *sink;
    void *context;
    cc_buffer refusal;
    bool failed; /* A callback has filled `err`. */
    cc_error *err;
} transfer;

static void transfer_drop(transfer *self) {
    cc_buffer_drop(&self->refusal);
}

bool cc_client_new(cc_client **out, cc_error *err) {
    CC_AUTO(cc_client) *client = calloc(1, sizeof *client);
    if (client == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *client = (cc_client){.curl = curl_easy_init(), .place.folder = -1, .socket = -1};
    if (client->curl == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!cc_home_find(&client->home, err) ||
        !cc_home_socket_open(client->home.text, &client->place, err)) {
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
        free(client);
    }
}

const char *cc_client_home(const cc_client *client) {
    return client->home.text;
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
    if (cc_home_peer_is_owner(self->client->socket)) {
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

static bool pass_on_refusal(long status, cc_bytes body, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    if (!cc_json_parse(body, "the broker's error", &json, err)) {
        return CC_FAIL_CONTEXT(err, "HTTP status %ld", status);
    }
    cc_code code = status == 400   ? CC_ERR_USAGE
                   : status == 403 ? CC_ERR_UNTRUSTED
                   : status == 404 ? CC_ERR_NOT_FOUND
                   : status == 409 ? CC_ERR_CONFLICT
                                   : CC_ERR_SYSTEM;
    return CC_FAIL(err, code, "%s", cc_json_text(json, "message"));
}

static bool format_url(cc_client *client, const cc_http_request *request, cc_buffer *url,
                       cc_error *err) {
    const char *path = request->path;
    const char *slot = strstr(path, "%s");
    int fixed = (int)(slot == NULL ? strlen(path) : (size_t)(slot - path));
    char *name = curl_easy_escape(client->curl, request->name == NULL ? "" : request->name, 0);
    bool formatted = name == NULL ? CC_FAIL_MEMORY(err)
                                  : cc_buffer_printf(url, err, "http://broker%.*s%s%s", fixed, path,
                                                     name, path[fixed] ? path + fixed + 2 : "");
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

bool cc_client_send(cc_client *client, const cc_http_request *request, cc_body_sink *sink,
                    void *context, cc_error *err) {
    CC_AUTO(cc_buffer) url = {0};
    CC_AUTO(header_list) *headers = NULL;
    if (!format_url(client, request, &url, err) ||
        !list_headers(client, request->type, &headers, err)) {
        return false;
    }
    CC_AUTO(transfer) self = {.client = client, .sink = sink, .context = context, .err = err};
    CURL *curl = client->curl;
    (void)curl_easy_setopt(curl, CURLOPT_URL, cc_buffer_text(&url));
    (void)curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    (void)curl_easy_setopt(curl, CURLOPT_PROXY, "");
    (void)curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    (void)curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, client->place.address.sun_path);
    (void)curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, note_socket);
    (void)curl_easy_setopt(curl, CURLOPT_SOCKOPTDATA, &self);
    (void)curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, check_peer);
    (void)curl_easy_setopt(curl, CURLOPT_PREREQDATA, &self);
    (void)curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    (void)curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)request->body.len);
    (void)curl_easy_setopt(curl, CURLOPT_POSTFIELDS,
                           request->body.len == 0 ? "" : (const char *)request->body.data);
    (void)curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    (void)curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    (void)curl_easy_setopt(curl, CURLOPT_WRITEDATA, &self);
    CURLcode result = curl_easy_perform(curl);
    if (self.failed) {
        return false;
    }
    if (result != CURLE_OK) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the broker was lost (%s): see %s/broker.log",
                       curl_easy_strerror(result), client->home.text);
    }
    long status = status_of(client);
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
    cc_http_request request = {method, path, name, NULL, cc_buffer_bytes(&sent)};
    return cc_client_send(client, &request, cc_collect_body, &received, err) &&
           (reply == NULL ||
            cc_json_parse(cc_buffer_bytes(&received), "the broker's reply", reply, err));
}
