#include "host/load/client.h"

#include <string.h>

#include "common/file.h"
#include "common/frame.h"
#include "common/text.h"

#define TIMEOUT_SECONDS 300L

CURL *cc_load_client_new(const char *home) {
    cc_error err;
    cc_path socket;
    CURL *client = curl_easy_init();
    if (!cc_path_format(&socket, &err, "%s/broker.sock", home) ||
        curl_easy_setopt(client, CURLOPT_UNIX_SOCKET_PATH, socket.text) != CURLE_OK ||
        curl_easy_setopt(client, CURLOPT_PROXY, "") != CURLE_OK ||
        curl_easy_setopt(client, CURLOPT_NOSIGNAL, 1L) != CURLE_OK ||
        curl_easy_setopt(client, CURLOPT_TIMEOUT, TIMEOUT_SECONDS) != CURLE_OK) {
        curl_easy_cleanup(client);
        return NULL;
    }
    return client;
}

static size_t collect(const char *data, size_t size, size_t count, void *reply) {
    cc_error err;
    return cc_buffer_append(reply, (cc_bytes){(const uint8_t *)data, size * count}, &err)
               ? size * count
               : 0;
}

/* The reply must be a success, and hold `expected`. */
static bool post(CURL *client, const char *url, const char *type, const cc_load_sandbox *sandbox,
                 cc_bytes body, const char *expected, cc_buffer *reply, cc_error *err) {
    char naming[sizeof sandbox->id + 32];
    (void)snprintf(naming, sizeof naming, "E2b-Sandbox-Id: %s", sandbox->id);
    struct curl_slist *headers = curl_slist_append(curl_slist_append(NULL, type), naming);
    (void)curl_easy_setopt(client, CURLOPT_URL, url);
    (void)curl_easy_setopt(client, CURLOPT_HTTPHEADER, headers);
    (void)curl_easy_setopt(client, CURLOPT_POSTFIELDS, body.data);
    (void)curl_easy_setopt(client, CURLOPT_POSTFIELDSIZE, (long)body.len);
    (void)curl_easy_setopt(client, CURLOPT_WRITEFUNCTION, collect);
    (void)curl_easy_setopt(client, CURLOPT_WRITEDATA, reply);
    CURLcode code = curl_easy_perform(client);
    curl_slist_free_all(headers);
    if (code != CURLE_OK) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "%s: %s", url, curl_easy_strerror(code));
    }
    long status = 0;
    (void)curl_easy_getinfo(client, CURLINFO_RESPONSE_CODE, &status);
    return (status < 300 && reply->len > 0 &&
            memmem(reply->data, reply->len, expected, strlen(expected)) != NULL) ||
           CC_FAIL(err, CC_ERR_UNAVAILABLE, "%s: %ld %s", url, status, cc_buffer_text(reply));
}

bool cc_load_create(CURL *client, cc_load_sandbox *sandbox, cc_error *err) {
    CC_AUTO(cc_buffer) reply = {0};
    CC_AUTO(json_t) *made = NULL;
    if (!post(client, "http://broker/sandboxes", "Content-Type: application/json", sandbox,
              cc_bytes_of_text("{\"templateID\":\"busybox\",\"timeout\":7200}"), "sandboxID",
              &reply, err) ||
        !cc_json_parse(cc_buffer_bytes(&reply), "the broker's reply", &made, err)) {
        return false;
    }
    CC_TEXT_COPY(sandbox->id, cc_json_text(made, "sandboxID"));
    return true;
}

bool cc_load_call(CURL *client, cc_load_sandbox *sandbox, cc_error *err) {
    CC_AUTO(cc_buffer) reply = {0};
    return post(client, "http://broker/process.Process/List", "Content-Type: application/json",
                sandbox, cc_bytes_of_text("{}"), "processes", &reply, err);
}

bool cc_load_command(CURL *client, cc_load_sandbox *sandbox, cc_error *err) {
    CC_AUTO(cc_buffer) request = {0};
    CC_AUTO(cc_buffer) reply = {0};
    return cc_frame_append(&request, 0, cc_bytes_of_text("{\"process\":{\"cmd\":\"true\"}}"),
                           err) &&
           post(client, "http://broker/process.Process/Start",
                "Content-Type: application/connect+json", sandbox, cc_buffer_bytes(&request),
                "\"end\"", &reply, err);
}
