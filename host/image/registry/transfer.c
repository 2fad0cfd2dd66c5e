#include "host/image/registry/transfer.h"

#include "host/image/manifest.h"

#define CONNECT_TIMEOUT_S 30L
#define STALL_TIMEOUT_S 60L
#define STALL_BYTES_PER_S 100L
#define COMPLAINT_MAX 65536
#define ACCEPT                                                                                     \
    "Accept: application/vnd.oci.image.index.v1+json, "                                            \
    "application/vnd.oci.image.manifest.v1+json, "                                                 \
    "application/vnd.docker.distribution.manifest.list.v2+json, "                                  \
    "application/vnd.docker.distribution.manifest.v2+json, */*"

#define SET(option, value) (curl_easy_setopt(curl, (option), (value)) == CURLE_OK)

typedef struct curl_slist header_list;
CC_DEFINE_DROP(header_list, curl_slist_free_all)

typedef struct {
    CURL *curl;
    const cc_transfer *transfer;
    cc_transfer_reply *reply;
    bool stopped;
    cc_error *err;
} receiver;

static size_t on_body(char *data, size_t size, size_t count, void *context) {
    receiver *self = context;
    cc_bytes piece = {(const uint8_t *)data, size * count};
    cc_transfer_reply *reply = self->reply;
    (void)curl_easy_getinfo(self->curl, CURLINFO_RESPONSE_CODE, &reply->status);
    if (reply->status == 200) {
        self->stopped = !self->transfer->sink(self->transfer->context, piece, self->err);
    } else if (reply->complaint.len < COMPLAINT_MAX) {
        self->stopped = !cc_buffer_append(&reply->complaint, piece, self->err);
    } else {
        return 0;
    }
    return self->stopped ? 0 : piece.len;
}

static bool prepare(CURL *curl, const cc_transfer *transfer, header_list **headers) {
    curl_easy_reset(curl);
    *headers = curl_slist_append(NULL, ACCEPT);
    return *headers != NULL &&
           (transfer->authorization[0] == '\0' ||
            curl_slist_append(*headers, transfer->authorization) != NULL) &&
           SET(CURLOPT_HTTPHEADER, *headers) && SET(CURLOPT_URL, transfer->url) &&
           SET(CURLOPT_PROTOCOLS_STR, transfer->allow_http ? "http,https" : "https") &&
           SET(CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           (!transfer->no_proxy || SET(CURLOPT_PROXY, "")) &&
           (transfer->ca_file == NULL || SET(CURLOPT_CAINFO, transfer->ca_file)) &&
           (transfer->form == NULL || SET(CURLOPT_POSTFIELDS, transfer->form)) &&
           SET(CURLOPT_USERAGENT, "cc-sandbox/" CC_VERSION) && SET(CURLOPT_NOSIGNAL, 1L) &&
           SET(CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S) &&
           SET(CURLOPT_LOW_SPEED_TIME, STALL_TIMEOUT_S) &&
           SET(CURLOPT_LOW_SPEED_LIMIT, STALL_BYTES_PER_S) && SET(CURLOPT_WRITEFUNCTION, on_body);
}

/* libcurl's longer account can quote a signed URL, or a proxy's password. */
static bool explain(CURLcode code, cc_error *err) {
    switch (code) {
    case CURLE_UNSUPPORTED_PROTOCOL:
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "the registry points to an address that is not HTTPS");
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "%s; a private registry needs --ca-file",
                       curl_easy_strerror(code));
    case CURLE_SSL_CONNECT_ERROR:
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "no TLS handshake; a registry without TLS needs "
                       "--plain-http");
    default:
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "%s", curl_easy_strerror(code));
    }
}

bool cc_transfer_run(CURL *curl, const cc_transfer *transfer, cc_transfer_reply *reply,
                     cc_error *err) {
    cc_transfer_reply_drop(reply);
    CC_AUTO(header_list) *headers = NULL;
    receiver self = {.curl = curl, .transfer = transfer, .reply = reply, .err = err};
    if (!prepare(curl, transfer, &headers) || !SET(CURLOPT_WRITEDATA, &self)) {
        return CC_FAIL(err, CC_ERR_INTERNAL, "cannot set up a request with libcurl");
    }
    reply->failure = curl_easy_perform(curl);
    (void)curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    return !self.stopped && (reply->failure == CURLE_OK || reply->complaint.len >= COMPLAINT_MAX ||
                             explain(reply->failure, err));
}

void cc_transfer_reply_drop(cc_transfer_reply *reply) {
    cc_buffer_drop(&reply->complaint);
    *reply = (cc_transfer_reply){0};
}

const char *cc_transfer_header(CURL *curl, const char *name) {
    struct curl_header *header = NULL;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                   : "";
}

bool cc_transfer_collect(void *context, cc_bytes piece, cc_error *err) {
    cc_buffer *buffer = context;
    return buffer->len + piece.len <= CC_OCI_DOCUMENT_MAX
               ? cc_buffer_append(buffer, piece, err)
               : CC_FAIL(err, CC_ERR_LIMIT, "the reply is over %zu MiB", CC_OCI_DOCUMENT_MAX >> 20);
}
