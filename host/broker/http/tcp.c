#include "host/broker/http/tcp.h"

#include <netinet/tcp.h>
#include <string.h>

#include "common/text.h"

#define KEEPALIVE_IDLE_S 60
#define KEEPALIVE_INTERVAL_S 10

bool cc_tcp_parse(const char *text, cc_tcp_place *out, cc_error *err) {
    const char *colon = strrchr(text, ':');
    int len = colon == NULL ? 0 : (int)(colon - text);
    uint64_t port = 0;
    if (!cc_number_parse(colon == NULL ? text : colon + 1, "the port to listen on", 0, UINT16_MAX,
                         &port, err)) {
        return false;
    }
    *out =
        (cc_tcp_place){"127.0.0.1", (unsigned)port, {.v6 = {.sin6_port = htons((uint16_t)port)}}};
    if (len > 0 && strncmp(text, "localhost:", strlen("localhost:")) != 0) {
        (void)snprintf(out->host, sizeof out->host, "%.*s", len, text);
    }
    if (len > 2 && text[0] == '[' && text[len - 1] == ']') {
        char inner[sizeof out->host];
        (void)snprintf(inner, sizeof inner, "%.*s", len - 2, text + 1);
        out->address.v6.sin6_family = AF_INET6;
        if (inet_pton(AF_INET6, inner, &out->address.v6.sin6_addr) == 1) {
            return true;
        }
    } else if (inet_pton(AF_INET, out->host, &out->address.v4.sin_addr) == 1) {
        out->address.v4.sin_family = AF_INET;
        return true;
    }
    return CC_FAIL(err, CC_ERR_USAGE,
                   "cannot listen on %s: write 8080, 192.0.2.1:8443 or [2001:db8::1]:8443", text);
}

bool cc_tcp_is_loopback(const cc_tcp_place *where) {
    const cc_tcp_address *address = &where->address;
    return address->any.sa_family == AF_INET
               ? ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
               : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool cc_tcp_listen(cc_tcp_place *where, int *out, cc_error *err) {
    cc_tcp_address *address = &where->address;
    socklen_t len = address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
    CC_AUTO_CLOSE int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, &address->any, len) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &address->any, &len) != 0) {
        return CC_FAIL_ERRNO(err, "cannot listen on %s:%u", where->host, where->port);
    }
    where->port = ntohs(address->v4.sin_port);
    *out = CC_MOVE_FD(fd);
    return true;
}

void cc_tcp_tune(int fd) {
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    (void)setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_S}, sizeof(int));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_INTERVAL_S}, sizeof(int));
}

void cc_tcp_name_peer(const struct sockaddr_storage *address, char out[INET6_ADDRSTRLEN]) {
    if (address->ss_family == AF_INET) {
        struct sockaddr_in v4;
        memcpy(&v4, address, sizeof v4);
        (void)inet_ntop(AF_INET, &v4.sin_addr, out, INET6_ADDRSTRLEN);
        return;
    }
    struct sockaddr_in6 v6;
    memcpy(&v6, address, sizeof v6);
    if (!IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr)) {
        memset(&v6.sin6_addr.s6_addr[8], 0, 8);
    }
    (void)inet_ntop(AF_INET6, &v6.sin6_addr, out, INET6_ADDRSTRLEN);
}
