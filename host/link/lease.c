#include "host/link/lease.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/frame.h"
#include "common/text.h"
#include "host/link/messages.h"

#define SCHEME "unix:"
#define REDIAL_MS 200
#define ANSWER_MS 10000
#define HELLO_MAX 1024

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

bool cc_lease_decode(cc_bytes payload, cc_lease *out, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    int version = 0;
    json_int_t seconds = 0;
    const char *address = NULL;
    const char *credential = NULL;
    if (!cc_json_parse(payload, "LEASE", &json, err) ||
        !cc_json_unpack(json, "LEASE", err, "{s:i, s:I, s:s, s:s !}", "version", &version,
                        "seconds", &seconds, "address", &address, "credential", &credential) ||
        !check_version(version, err)) {
        return false;
    }
    if (seconds < 1 || seconds > CC_LEASE_MAX_S ||
        strncmp(address, SCHEME "/", strlen(SCHEME "/")) != 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "a lease lasts 1 to %d seconds, and its address is " SCHEME "/PATH",
                       CC_LEASE_MAX_S);
    }
    out->seconds = (uint32_t)seconds;
    return cc_path_format(&out->address, err, "%s", address + strlen(SCHEME)) &&
           decode_credential(credential, &out->credential, err);
}

bool cc_lease_decode_hello(cc_bytes payload, cc_link_credential *out, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    int version = 0;
    const char *credential = NULL;
    return cc_json_parse(payload, "HELLO", &json, err) &&
           cc_json_unpack(json, "HELLO", err, "{s:i, s:s}", "version", &version, "credential",
                          &credential) &&
           check_version(version, err) && decode_credential(credential, out, err);
}

bool cc_lease_grant(int link, const cc_lease *lease, cc_deadline deadline, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    return cc_json_pack(&json, err, "{s:i, s:i, s:s+, s:o}", "version", CC_LINK_VERSION, "seconds",
                        (int)lease->seconds, "address", SCHEME, lease->address.text, "credential",
                        cc_json_hex(CC_BYTES_OF(lease->credential.bytes))) &&
           cc_frame_write_json(link, CC_LINK_LEASE, json, deadline, err);
}

/* A socket's path is limited to 107 bytes, so it is reached through a descriptor of its folder. */
static bool locate(const char *address, int *folder, struct sockaddr_un *out, cc_error *err) {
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

bool cc_lease_listen(const char *address, int *out, cc_error *err) {
    CC_AUTO_CLOSE int folder = -1;
    struct sockaddr_un place;
    if (!locate(address, &folder, &place, err)) {
        return false;
    }
    (void)unlink(place.sun_path);
    CC_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&place, sizeof place) != 0 ||
        chmod(place.sun_path, 0600) != 0 || listen(fd, SOMAXCONN) != 0) {
        return CC_FAIL_ERRNO(err, "cannot listen on %s", address);
    }
    *out = CC_MOVE_FD(fd);
    return true;
}

bool cc_lease_read_hello(int link, cc_deadline deadline, cc_link_credential *out, cc_error *err) {
    CC_AUTO(cc_buffer) storage = {0};
    cc_frame frame;
    return cc_frame_read(link, HELLO_MAX, deadline, &storage, &frame, err) &&
           (frame.type == CC_LINK_HELLO || CC_FAIL(err, CC_ERR_MALFORMED, "expected HELLO")) &&
           cc_lease_decode_hello(frame.payload, out, err);
}

bool cc_lease_answer(int link, bool keep, cc_deadline deadline, cc_error *err) {
    return cc_frame_write(link, keep ? CC_LINK_KEEP : CC_LINK_DESTROY, (cc_bytes){0}, deadline,
                          err);
}

/* CC_ERR_NOT_FOUND is final: nobody wants the VM, or can come to want it. */
static bool dial(const cc_lease *lease, int *link, cc_error *err) {
    CC_AUTO_CLOSE int folder = -1;
    struct sockaddr_un place;
    if (!locate(lease->address.text, &folder, &place, err)) {
        return false;
    }
    CC_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&place, sizeof place) != 0) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "no broker is listening");
    }
    cc_deadline deadline = cc_deadline_in(ANSWER_MS);
    CC_AUTO(json_t) *hello = NULL;
    CC_AUTO(cc_buffer) storage = {0};
    cc_frame answer;
    if (!cc_json_pack(&hello, err, "{s:i, s:o}", "version", CC_LINK_VERSION, "credential",
                      cc_json_hex(CC_BYTES_OF(lease->credential.bytes))) ||
        !cc_frame_write_json(fd, CC_LINK_HELLO, hello, deadline, err) ||
        !cc_frame_read(fd, 0, deadline, &storage, &answer, err)) {
        return false;
    }
    if (answer.type != CC_LINK_KEEP) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, "the broker does not want this VM");
    }
    *link = CC_MOVE_FD(fd);
    return true;
}

bool cc_lease_redial(const cc_lease *lease, int signals, int port, int *link, cc_error *err) {
    cc_deadline end = cc_deadline_in((int64_t)lease->seconds * 1000);
    while (cc_deadline_left_ms(end) > 0) {
        if (dial(lease, link, err)) {
            return true;
        }
        if (err->code == CC_ERR_NOT_FOUND) {
            return false;
        }
        struct pollfd polled[] = {{signals, POLLIN, 0}, {port, POLLRDHUP, 0}};
        if (poll(polled, CC_COUNT(polled), REDIAL_MS) > 0) {
            return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the VM was stopped");
        }
    }
    return CC_FAIL(err, CC_ERR_TIMEOUT, "no broker answered within the lease");
}
