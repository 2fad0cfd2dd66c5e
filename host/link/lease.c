#include "host/link/lease.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "common/frame.h"
#include "common/text.h"
#include "host/link/messages.h"

#define SCHEME "unix:"
#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-"
#define SILENCE_MIN_S 5
#define SILENCE_MAX_S 20

static bool check_version(int version, cc_error *err) {
    return version == CC_LINK_VERSION ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "the other end speaks version %d of the link, not %d; install the same release "
                   "of cc-sandbox on both machines",
                   version, CC_LINK_VERSION);
}

static bool decode_credential(const char *hex, cc_link_credential *out, cc_error *err) {
    return cc_hex_decode_exact(hex, "the credential", sizeof out->bytes, out->bytes, err);
}

static bool read_broker(const char *text, struct cc_link_broker *out, cc_error *err) {
    bool bracketed = text[0] == '[';
    const char *host = text + bracketed;
    const char *separator = bracketed ? "]:" : ":";
    size_t len = strspn(host, bracketed ? HOST_LETTERS ":" : HOST_LETTERS);
    uint64_t port = 0;
    if (len == 0 || len >= sizeof out->host ||
        strncmp(host + len, separator, strlen(separator)) != 0 ||
        !cc_number_parse(host + len + strlen(separator), "port", 1, UINT16_MAX, &port, err)) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "a broker's address is NAME:PORT, 192.0.2.1:PORT or [2001:db8::1]:PORT");
    }
    (void)snprintf(out->host, sizeof out->host, "%.*s", (int)len, host);
    (void)snprintf(out->port, sizeof out->port, "%u", (uint16_t)port);
    return true;
}

bool cc_link_brokers_read(const json_t *list, cc_link_brokers *out, cc_error *err) {
    size_t count = json_array_size(list);
    if (count < 1 || count > CC_LEASE_BROKERS_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the brokers' addresses are a list of 1 to %d",
                       CC_LEASE_BROKERS_MAX);
    }
    for (size_t i = 0; i < count; i++) {
        if (!read_broker(json_string_value(json_array_get(list, i)) ?: "", &out->all[i], err)) {
            return false;
        }
    }
    out->count = count;
    return true;
}

static json_t *encode_brokers(const cc_link_brokers *brokers) {
    json_t *list = json_array();
    for (size_t i = 0; i < brokers->count; i++) {
        const struct cc_link_broker *broker = &brokers->all[i];
        (void)json_array_append_new(
            list, json_sprintf(strchr(broker->host, ':') == NULL ? "%s:%s" : "[%s]:%s",
                               broker->host, broker->port));
    }
    return json_pack("{s:o, s:o}", "addresses", list, "ca",
                     cc_json_hex(CC_BYTES_OF(brokers->ca.bytes)));
}

static bool decode_brokers(json_t *json, cc_link_brokers *out, cc_error *err) {
    json_t *list = NULL;
    const char *ca = NULL;
    return cc_json_unpack(json, "the lease's brokers", err, "{s:o, s:s !}", "addresses", &list,
                          "ca", &ca) &&
           cc_link_brokers_read(list, out, err) &&
           cc_hex_decode_exact(ca, "the CA", sizeof out->ca.bytes, out->ca.bytes, err);
}

bool cc_lease_encode(const cc_lease *lease, json_t **out, cc_error *err) {
    const char *path = lease->address.text;
    return cc_json_pack(out, err, "{s:i, s:i, s:o*, s:o*, s:o}", "version", CC_LINK_VERSION,
                        "seconds", (int)lease->seconds, "address",
                        path[0] == '\0' ? NULL : json_sprintf(SCHEME "%s", path), "brokers",
                        lease->brokers.count == 0 ? NULL : encode_brokers(&lease->brokers),
                        "credential", cc_json_hex(CC_BYTES_OF(lease->credential.bytes)));
}

bool cc_lease_decode(cc_bytes payload, cc_lease *out, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    int version = 0;
    json_int_t seconds = 0;
    const char *address = NULL;
    json_t *brokers = NULL;
    const char *credential = NULL;
    if (!cc_json_parse(payload, "LEASE", &json, err) ||
        !cc_json_unpack(json, "LEASE", err, "{s:i, s:I, s?s, s?o, s:s !}", "version", &version,
                        "seconds", &seconds, "address", &address, "brokers", &brokers, "credential",
                        &credential) ||
        !check_version(version, err)) {
        return false;
    }
    if (seconds < 1 || seconds > CC_LEASE_MAX_S ||
        (address == NULL ? brokers == NULL
                         : strncmp(address, SCHEME "/", strlen(SCHEME "/")) != 0)) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "a lease lasts 1 to %d seconds, and has brokers or the address " SCHEME
                       "/PATH",
                       CC_LEASE_MAX_S);
    }
    cc_lease lease = {.seconds = (uint32_t)seconds};
    if ((address != NULL && !cc_path_format(&lease.address, err, "%s", address + strlen(SCHEME))) ||
        (brokers != NULL && !decode_brokers(brokers, &lease.brokers, err)) ||
        !decode_credential(credential, &lease.credential, err)) {
        return false;
    }
    *out = lease;
    return true;
}

bool cc_lease_encode_hello(const cc_link_hello *hello, json_t **out, cc_error *err) {
    return cc_json_pack(out, err, "{s:i, s:o, s:b}", "version", CC_LINK_VERSION, "credential",
                        cc_json_hex(CC_BYTES_OF(hello->credential.bytes)), "first", hello->first);
}

bool cc_lease_decode_hello(cc_bytes payload, cc_link_hello *out, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    int version = 0;
    int first = 0;
    const char *credential = NULL;
    if (!cc_json_parse(payload, "HELLO", &json, err) ||
        !cc_json_unpack(json, "HELLO", err, "{s:i, s:s, s?b}", "version", &version, "credential",
                        &credential, "first", &first)) {
        return false;
    }
    out->first = first;
    return check_version(version, err) && decode_credential(credential, &out->credential, err);
}

bool cc_lease_grant(int link, const cc_lease *lease, cc_deadline deadline, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    return cc_lease_encode(lease, &json, err) &&
           cc_frame_write_json(link, CC_LINK_LEASE, json, deadline, err);
}

int cc_lease_silence_ms(uint32_t seconds) {
    uint32_t quarter = seconds == 0 ? SILENCE_MAX_S : seconds / 4;
    return 1000 * (quarter < SILENCE_MIN_S   ? SILENCE_MIN_S
                   : quarter > SILENCE_MAX_S ? SILENCE_MAX_S
                                             : (int)quarter);
}

void cc_lease_watch_link(int link, uint32_t seconds) {
    int silence_ms = cc_lease_silence_ms(seconds);
    int probe_s = silence_ms / 4000;
    (void)setsockopt(link, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    (void)setsockopt(link, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    (void)setsockopt(link, IPPROTO_TCP, TCP_KEEPIDLE, &probe_s, sizeof probe_s);
    (void)setsockopt(link, IPPROTO_TCP, TCP_KEEPINTVL, &probe_s, sizeof probe_s);
    /* This ends the probes, and also the wait for bytes that are never acknowledged. */
    (void)setsockopt(link, IPPROTO_TCP, TCP_USER_TIMEOUT, &silence_ms, sizeof silence_ms);
}

bool cc_lease_locate(const char *address, int *folder, struct sockaddr_un *out, cc_error *err) {
    const char *name = strrchr(address, '/') + 1;
    cc_path parent;
    if (!cc_path_format(&parent, err, "%.*s", (int)(name - address), address)) {
        return false;
    }
    *folder = open(parent.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    (void)snprintf(out->sun_path, sizeof out->sun_path, "/proc/self/fd/%d/%.64s", *folder, name);
    return *folder >= 0 || CC_FAIL_ERRNO(err, "cannot open %s", parent.text);
}
