#include "common/channel/tls.h"

#include <openssl/err.h>
#include <poll.h>

#include "common/io.h"

#define CERTIFICATES_MAX 4096
#define CA_NAME "cc-sandbox deployment"

static int defer_judgement(X509_STORE_CTX *chain, void *unused) {
    (void)chain;
    (void)unused;
    return 1;
}

static bool context_new(const SSL_METHOD *method, SSL_CTX **out, cc_error *err) {
    CC_AUTO(SSL_CTX) *context = SSL_CTX_new(method);
    if (context == NULL || SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1 ||
        SSL_CTX_set_ciphersuites(context, "TLS_AES_256_GCM_SHA384") != 1 ||
        SSL_CTX_set1_groups_list(context, "X25519") != 1 ||
        SSL_CTX_set1_sigalgs_list(context, "ed25519") != 1 ||
        SSL_CTX_set_num_tickets(context, 0) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot set up TLS");
    }
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_max_cert_list(context, CERTIFICATES_MAX);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_cert_verify_callback(context, defer_judgement, NULL);
    *out = CC_MOVE(context);
    return true;
}

/* Gives the context a new key, certified by `ca`, or by itself when that is NULL. */
static bool use_new_key(SSL_CTX *context, const char *name, EVP_PKEY *ca, cc_error *err) {
    CC_AUTO(EVP_PKEY) *key = NULL;
    CC_AUTO(X509) *cert = NULL;
    if (!cc_key_generate(&key, err) || !cc_key_certify(key, name, ca == NULL ? key : ca,
                                                       ca == NULL ? name : CA_NAME, &cert, err)) {
        return false;
    }
    return SSL_CTX_use_cert_and_key(context, cert, key, NULL, 1) == 1 ||
           CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot use the TLS key");
}

bool cc_tls_guest_context(SSL_CTX **out, cc_error *err) {
    CC_AUTO(SSL_CTX) *context = NULL;
    if (!context_new(TLS_client_method(), &context, err) ||
        !use_new_key(context, "cc-init", NULL, err)) {
        return false;
    }
    *out = CC_MOVE(context);
    return true;
}

bool cc_tls_broker_context(EVP_PKEY *ca, SSL_CTX **out, cc_error *err) {
    CC_AUTO(SSL_CTX) *context = NULL;
    CC_AUTO(X509) *ca_cert = NULL;
    if (!context_new(TLS_server_method(), &context, err) ||
        !use_new_key(context, "cc-broker", ca, err) ||
        !cc_key_certify(ca, CA_NAME, ca, CA_NAME, &ca_cert, err)) {
        return false;
    }
    if (SSL_CTX_add1_chain_cert(context, ca_cert) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot use the CA's certificate");
    }
    *out = CC_MOVE(context);
    return true;
}

bool cc_tls_would_block(SSL *tls, int status, short *events, cc_error *err) {
    int cause = SSL_get_error(tls, status);
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE) {
        *events = cause == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
        return true;
    }
    if (cause != SSL_ERROR_SSL ||
        ERR_GET_REASON(ERR_peek_error()) == SSL_R_UNEXPECTED_EOF_WHILE_READING) {
        ERR_clear_error();
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the other end closed the connection");
    }
    return CC_FAIL_OPENSSL(err, CC_ERR_MALFORMED, "TLS failed");
}

static bool wait_to_retry(SSL *tls, int status, cc_deadline deadline, cc_error *err) {
    short events = 0;
    if (!cc_tls_would_block(tls, status, &events, err)) {
        return false;
    }
    /* A peer that always has another record ready must not outlast the deadline. */
    return cc_deadline_left_ms(deadline) == 0 ? CC_FAIL(err, CC_ERR_TIMEOUT, "timed out")
                                              : cc_io_wait(SSL_get_fd(tls), events, deadline, err);
}

bool cc_tls_start(SSL_CTX *context, int fd, cc_deadline deadline, SSL **out, cc_error *err) {
    if (!cc_io_set_nonblocking(fd, err)) {
        return false;
    }
    ERR_clear_error();
    CC_AUTO(SSL) *tls = SSL_new(context);
    BIO *transport = tls == NULL ? NULL : BIO_new_fd(fd, BIO_NOCLOSE);
    if (transport == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    SSL_set_bio(tls, transport, transport);
    SSL_clear_mode(tls, SSL_MODE_AUTO_RETRY);
    int (*shake)(SSL *) =
        SSL_CTX_get_ssl_method(context) == TLS_server_method() ? SSL_accept : SSL_connect;
    for (int status = shake(tls); status != 1; status = shake(tls)) {
        if (!wait_to_retry(tls, status, deadline, err)) {
            return false;
        }
    }
    *out = CC_MOVE(tls);
    return true;
}

bool cc_tls_broker_ca(SSL *tls, cc_public_key *out, cc_error *err) {
    STACK_OF(X509) *chain = SSL_get_peer_cert_chain(tls);
    EVP_PKEY *ca = sk_X509_num(chain) == 2 ? X509_get0_pubkey(sk_X509_value(chain, 1)) : NULL;
    if (ca == NULL || X509_verify(SSL_get0_peer_certificate(tls), ca) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_UNTRUSTED,
                               "the broker's key is not certified by the CA that it presents");
    }
    return cc_key_public(ca, out, err);
}

bool cc_tls_guest_key(SSL *tls, cc_public_key *out, cc_error *err) {
    const X509 *cert =
        SSL_is_server(tls) ? SSL_get0_peer_certificate(tls) : SSL_get_certificate(tls);
    return cc_key_public(X509_get0_pubkey(cert), out, err);
}

bool cc_tls_exporter(SSL *tls, uint8_t out[CC_EXPORTER_SIZE], cc_error *err) {
    static const char label[] = "EXPORTER-Channel-Binding"; /* RFC 9266, section 2. */
    return SSL_export_keying_material(tls, out, CC_EXPORTER_SIZE, label, sizeof label - 1, NULL, 0,
                                      0) == 1 ||
           CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot read the TLS exporter");
}

bool cc_tls_report_data(SSL *tls, const cc_challenge *challenge,
                        uint8_t out[CC_BINDING_CONNECTION_SIZE], cc_error *err) {
    uint8_t exporter[CC_EXPORTER_SIZE];
    cc_public_key guest_key;
    return cc_tls_exporter(tls, exporter, err) && cc_tls_guest_key(tls, &guest_key, err) &&
           cc_binding_of_connection(exporter, challenge, &guest_key, out, err);
}

bool cc_tls_send(SSL *tls, cc_opening_type type, cc_bytes payload, cc_deadline deadline,
                 cc_error *err) {
    CC_AUTO(cc_buffer) frame = {0};
    if (!cc_frame_append(&frame, (uint8_t)type, payload, err)) {
        return false;
    }
    ERR_clear_error();
    while (frame.len > 0) {
        size_t sent = 0;
        if (SSL_write_ex(tls, frame.data, frame.len, &sent) != 1 &&
            !wait_to_retry(tls, 0, deadline, err)) {
            return false;
        }
        cc_buffer_consume(&frame, sent);
    }
    return true;
}

static bool receive_exact(void *tls, void *data, size_t len, cc_deadline deadline, cc_error *err) {
    ERR_clear_error();
    for (size_t done = 0; done < len;) {
        size_t got = 0;
        if (SSL_read_ex(tls, (uint8_t *)data + done, len - done, &got) != 1 &&
            !wait_to_retry(tls, 0, deadline, err)) {
            return false;
        }
        done += got;
    }
    return true;
}

bool cc_tls_receive(SSL *tls, cc_deadline deadline, cc_buffer *storage, cc_frame *out,
                    cc_error *err) {
    return cc_frame_read_from(receive_exact, tls, CC_OPENING_MAX, deadline, storage, out, err);
}
