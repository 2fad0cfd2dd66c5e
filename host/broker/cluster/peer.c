#include "host/broker/cluster/peer.h"

#include <poll.h>

#include "common/io.h"
#include "common/text.h"
#include "host/broker/http/tcp.h"

#define VERSION 1
#define DIAL_MS 5000
#define MESSAGE_MAX ((size_t)256 << 10)
#define CERTIFICATES_MAX 4096
#define TITLE "cc-broker peer " /* The CA certifies other keys too, under other names. */
#define TITLE_SIZE (sizeof TITLE + CC_BROKER_NAME_SIZE)

enum {
    GREETING = 1,
    ANSWER = 2
};

/* The broker's name in a certificate. It is "" in one that is not a peer's. */
static const char *name_in(const X509 *certificate, char title[TITLE_SIZE]) {
    return X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName, title,
                                     TITLE_SIZE) > 0 &&
                   strncmp(title, TITLE, strlen(TITLE)) == 0
               ? title + strlen(TITLE)
               : "";
}

static int verify(X509_STORE_CTX *chain, void *ca) {
    X509 *certificate = X509_STORE_CTX_get0_cert(chain);
    char title[TITLE_SIZE];
    if (X509_verify(certificate, ca) == 1 && name_in(certificate, title)[0] != '\0') {
        return 1;
    }
    X509_STORE_CTX_set_error(chain, X509_V_ERR_CERT_UNTRUSTED);
    return 0;
}

bool cc_peer_context(EVP_PKEY *ca, const char *name, SSL_CTX **out, cc_error *err) {
    CC_AUTO(EVP_PKEY) *key = NULL;
    CC_AUTO(X509) *certificate = NULL;
    char title[TITLE_SIZE];
    (void)snprintf(title, sizeof title, TITLE "%s", name);
    if (!cc_key_generate(&key, err) ||
        !cc_key_certify(key, title, ca, "cc-sandbox deployment", &certificate, err)) {
        return false;
    }
    CC_AUTO(SSL_CTX) *context = SSL_CTX_new(TLS_method());
    if (context == NULL || SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1 ||
        SSL_CTX_set_num_tickets(context, 0) != 1 ||
        SSL_CTX_use_cert_and_key(context, certificate, key, NULL, 1) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot set up TLS between brokers");
    }
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_max_cert_list(context, CERTIFICATES_MAX);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_cert_verify_callback(context, verify, ca);
    *out = CC_MOVE(context);
    return true;
}

static bool shake_hands(const cc_cluster *cluster, cc_wire *wire, void (*take_side)(SSL *),
                        cc_deadline deadline, cc_error *err) {
    SSL *tls = SSL_new(cc_cluster_tls(cluster));
    if (tls != NULL) {
        take_side(tls);
    }
    return cc_wire_start_tls(wire, tls, deadline, err);
}

/* Takes `message`. */
static bool send_message(cc_wire *wire, uint8_t type, json_t *message, cc_deadline deadline,
                         cc_error *err) {
    CC_AUTO(json_t) *owned = message;
    CC_AUTO(cc_buffer) frame = {0};
    return cc_frame_append_json(&frame, type, owned, err) &&
           cc_wire_write(wire, cc_buffer_bytes(&frame), deadline, err);
}

/* The payload lasts until the wire is filled again. */
static bool receive(cc_wire *wire, uint8_t type, cc_deadline deadline, cc_bytes *payload,
                    cc_error *err) {
    do {
        cc_bytes in = cc_wire_pending(wire);
        cc_frame frame;
        bool whole = false;
        if (!cc_frame_take(&in, MESSAGE_MAX, &frame, &whole, err)) {
            return false;
        }
        if (whole) {
            cc_wire_consume(wire, cc_wire_pending(wire).len - in.len);
            *payload = frame.payload;
            return frame.type == type || CC_FAIL(err, CC_ERR_MALFORMED, "an unexpected message");
        }
    } while ((!wire->ended || CC_FAIL(err, CC_ERR_UNAVAILABLE, "it hung up")) &&
             cc_wire_fill(wire, deadline, err));
    return false;
}

static bool parse(cc_bytes payload, json_t **out, cc_error *err) {
    return cc_json_parse(payload, "the broker's message", out, err) &&
           (cc_json_integer(*out, "version") == VERSION ||
            CC_FAIL(err, CC_ERR_MALFORMED,
                    "the other broker speaks another version: install the same release on both"));
}

void cc_peer_greeting_drop(cc_peer_greeting *greeting) {
    json_decref(CC_MOVE(greeting->sought));
}

bool cc_peer_greeting_decode(cc_bytes payload, cc_peer_greeting *out, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    const char *client = NULL;
    int secure = 0;
    int owner = 0;
    if (!parse(payload, &json, err) ||
        !cc_json_unpack(json, "the greeting", err, "{s:s, s:b, s:b}", "client", &client, "secure",
                        &secure, "owner", &owner)) {
        return false;
    }
    *out = (cc_peer_greeting){
        .secure = secure, .owner = owner, .sought = json_incref(json_object_get(json, "sought"))};
    CC_TEXT_COPY(out->client, client);
    cc_text_clean(out->client);
    return true;
}

static bool connect_to(const char *address, cc_deadline deadline, int *fd, cc_error *err) {
    cc_tcp_place place;
    if (!cc_tcp_parse(address, &place, err)) {
        return false;
    }
    *fd = socket(place.address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*fd < 0 ||
        (connect(*fd, &place.address.any, sizeof place.address) != 0 && errno != EINPROGRESS)) {
        return CC_FAIL_ERRNO(err, "cannot connect");
    }
    cc_tcp_tune(*fd);
    return cc_io_wait(*fd, POLLOUT, deadline, err); /* A refusal shows in the handshake. */
}

static bool check_name(const cc_wire *wire, const char *expected, cc_error *err) {
    char title[TITLE_SIZE];
    const char *found = name_in(SSL_get0_peer_certificate(wire->tls), title);
    return strcmp(found, expected) == 0 ||
           CC_FAIL(err, CC_ERR_UNTRUSTED, "the broker %s answered in its place", found);
}

bool cc_peer_dial(const cc_cluster *cluster, const cc_cluster_member *member,
                  const cc_peer_greeting *greeting, cc_wire *wire, cc_error *err) {
    cc_deadline deadline = cc_deadline_in(DIAL_MS);
    CC_AUTO(json_t) *answer = NULL;
    cc_bytes payload;
    if (!connect_to(member->address, deadline, &wire->fd, err) ||
        !shake_hands(cluster, wire, SSL_set_connect_state, deadline, err) ||
        !check_name(wire, member->name, err) ||
        !send_message(wire, GREETING,
                      json_pack("{s:i, s:s, s:b, s:b, s:O*}", "version", VERSION, "client",
                                greeting->client, "secure", greeting->secure, "owner",
                                greeting->owner, "sought", greeting->sought),
                      deadline, err) ||
        !receive(wire, ANSWER, deadline, &payload, err) || !parse(payload, &answer, err)) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "cannot reach the broker %s: %s", member->name,
                       err->message);
    }
    return json_is_true(json_object_get(answer, "found")) ||
           CC_FAIL(err, CC_ERR_NOT_FOUND, "the broker %s has no such sandbox", member->name);
}

bool cc_peer_accept(const cc_cluster *cluster, cc_wire *wire, cc_deadline deadline,
                    cc_peer_greeting *out, cc_error *err) {
    cc_bytes payload;
    if (!shake_hands(cluster, wire, SSL_set_accept_state, deadline, err) ||
        !receive(wire, GREETING, deadline, &payload, err)) {
        return false;
    }
    if (cc_peer_greeting_decode(payload, out, err)) {
        return true;
    }
    cc_error ignored;
    (void)!cc_peer_answer(wire, false, deadline, &ignored); /* It tells this broker's version. */
    return false;
}

bool cc_peer_answer(cc_wire *wire, bool found, cc_deadline deadline, cc_error *err) {
    return send_message(wire, ANSWER, json_pack("{s:i, s:b}", "version", VERSION, "found", found),
                        deadline, err);
}
