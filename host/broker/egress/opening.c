#include "host/broker/egress/opening.h"

#include <openssl/err.h>
#include <string.h>

#include "common/channel/tls.h"
#include "common/openssl.h"

cc_speaks cc_speaks_judge(cc_bytes start) {
    static const struct {
        const char *prefix;
        cc_speaks speaks;
    } openings[] = {
        /* Any kind of TLS record, since some servers skip an alert that comes first. */
        {"\x14\x03", CC_SPEAKS_TLS},   {"\x15\x03", CC_SPEAKS_TLS},   {"\x16\x03", CC_SPEAKS_TLS},
        {"\x17\x03", CC_SPEAKS_TLS},   {"GET /", CC_SPEAKS_HTTP},     {"HEAD /", CC_SPEAKS_HTTP},
        {"POST /", CC_SPEAKS_HTTP},    {"PUT /", CC_SPEAKS_HTTP},     {"DELETE /", CC_SPEAKS_HTTP},
        {"PATCH /", CC_SPEAKS_HTTP},   {"OPTIONS /", CC_SPEAKS_HTTP}, {"TRACE /", CC_SPEAKS_HTTP},
        {"PROPFIND /", CC_SPEAKS_HTTP}};
    cc_speaks speaks = CC_SPEAKS_OTHER;
    for (size_t i = 0; i < CC_COUNT(openings); i++) {
        cc_bytes prefix = cc_bytes_of_text(openings[i].prefix);
        if (cc_bytes_start_with(start, prefix)) {
            return openings[i].speaks;
        }
        if (start.len == 0 || cc_bytes_start_with(prefix, start)) {
            speaks = CC_SPEAKS_UNKNOWN;
        }
    }
    return speaks;
}

/* RFC 6066, section 3. Exactly one name, so that the server cannot read another. */
static bool read_server_name(cc_bytes in, char out[CC_HOST_SIZE], cc_error *err) {
    uint16_t list_len = 0;
    uint8_t type = 0;
    uint16_t len = 0;
    char text[CC_HOST_SIZE + 1] = "";
    return cc_read_be16(&in, "the list's length", &list_len, err) && list_len == in.len &&
           cc_read_u8(&in, "the type", &type, err) && type == TLSEXT_NAMETYPE_host_name &&
           cc_read_be16(&in, "the name's length", &len, err) && len == in.len &&
           len < sizeof text && cc_read_copy(&in, "the name", len, text, err) &&
           strlen(text) == len && cc_host_normalise(text, out, err);
}

static int on_hello(SSL *tls, int *alert, void *unused) {
    (void)unused;
    if (SSL_get_certificate(tls) != NULL) {
        return SSL_CLIENT_HELLO_SUCCESS;
    }
    cc_hello *hello = SSL_get_app_data(tls);
    cc_bytes extension;
    cc_error ignored;
    if (SSL_client_hello_get0_ext(tls, TLSEXT_TYPE_server_name, &extension.data, &extension.len) &&
        !read_server_name(extension, hello->name, &ignored)) {
        *alert = SSL_AD_DECODE_ERROR;
        return SSL_CLIENT_HELLO_ERROR;
    }
    return SSL_CLIENT_HELLO_RETRY;
}

static int on_protocols(SSL *tls, const uint8_t **chosen, uint8_t *chosen_len,
                        const uint8_t *offered, unsigned offered_len, void *unused) {
    (void)tls;
    (void)unused;
    cc_bytes in = {offered, offered_len};
    cc_bytes name;
    cc_error ignored;
    while (cc_read_u8(&in, "a length", chosen_len, &ignored) &&
           cc_read_bytes(&in, "a protocol", *chosen_len, &name, &ignored)) {
        if (cc_bytes_equal(name, cc_bytes_of_text("http/1.1"))) {
            *chosen = name.data;
            return SSL_TLSEXT_ERR_OK;
        }
    }
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

bool cc_hello_context(SSL_CTX **out, cc_error *err) {
    CC_AUTO(SSL_CTX) *context = SSL_CTX_new(TLS_server_method());
    if (context == NULL || SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
        SSL_CTX_set_num_tickets(context, 0) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot set up TLS for workloads");
    }
    (void)SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    (void)SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_client_hello_cb(context, on_hello, NULL);
    SSL_CTX_set_alpn_select_cb(context, on_protocols, NULL);
    *out = CC_MOVE(context);
    return true;
}

void cc_hello_drop(cc_hello *hello) {
    SSL_free(CC_MOVE(hello->tls));
}

static bool begin(cc_hello *hello, SSL_CTX *context, cc_error *err) {
    CC_AUTO(BIO) *input = BIO_new(BIO_s_mem());
    CC_AUTO(BIO) *output = BIO_new(BIO_s_null());
    CC_AUTO(SSL) *tls = SSL_new(context);
    if (input == NULL || output == NULL || tls == NULL || SSL_set_app_data(tls, hello) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot start TLS");
    }
    SSL_set_bio(tls, CC_MOVE(input), CC_MOVE(output));
    SSL_set_accept_state(tls);
    hello->tls = CC_MOVE(tls);
    return true;
}

bool cc_hello_read(cc_hello *hello, SSL_CTX *context, cc_bytes start, cc_error *err) {
    if (!cc_read_skip(&start, "what was read", hello->len, err) ||
        (hello->tls == NULL && !begin(hello, context, err))) {
        return false;
    }
    start.len = start.len < CC_HELLO_MAX - hello->len ? start.len : CC_HELLO_MAX - hello->len;
    BIO *input = SSL_get_rbio(hello->tls);
    if (start.len > 0 && BIO_write(input, start.data, (int)start.len) != (int)start.len) {
        return CC_FAIL_MEMORY(err);
    }
    hello->len += start.len;
    ERR_clear_error();
    int cause = SSL_get_error(hello->tls, SSL_do_handshake(hello->tls));
    if (cause == SSL_ERROR_WANT_CLIENT_HELLO_CB) {
        hello->whole = true;
        hello->len -= (size_t)BIO_pending(input);
        return true;
    }
    if (cause != SSL_ERROR_WANT_READ) {
        return CC_FAIL_OPENSSL(err, CC_ERR_MALFORMED, "the TLS ClientHello is malformed");
    }
    return hello->len < CC_HELLO_MAX ||
           CC_FAIL(err, CC_ERR_LIMIT, "a TLS ClientHello has at most %zu bytes", CC_HELLO_MAX);
}
