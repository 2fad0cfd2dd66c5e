#include "host/link/dial.h"

#include <netdb.h>
#include <poll.h>

#include "common/io.h"
#include "host/link/greeting.h"

#define CONNECT_MS 3000
#define PAUSE_MS 200
#define PAUSE_MAX_MS 2000 /* Over TCP, where all of a host's launchers may dial at once. */

typedef struct addrinfo address_list;
CC_DEFINE_DROP(address_list, freeaddrinfo)

typedef struct {
    const cc_lease *lease;
    cc_lease *granted; /* Only for a first call. */
    int link;          /* Once a broker wants the VM. */
    bool refused;
    cc_error *err; /* The latest failure. */
} call;

static bool is_over(const call *self) {
    return self->link >= 0 || self->refused;
}

static bool connect_to(const struct sockaddr *address, socklen_t len, int *out, cc_error *err) {
    CC_AUTO_CLOSE int fd =
        socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int failure = fd < 0 || connect(fd, address, len) != 0 ? errno : 0;
    if (failure == EINPROGRESS) {
        failure = ETIMEDOUT;
        if (cc_io_wait(fd, POLLOUT, cc_deadline_in(CONNECT_MS), err)) {
            (void)getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
        }
    }
    if (failure != 0) {
        errno = failure;
        cc_error_set_errno(err, "cannot connect");
        err->code = CC_ERR_UNAVAILABLE;
        return false;
    }
    *out = CC_MOVE_FD(fd);
    return true;
}

bool cc_dial_path(const char *path, int *out, cc_error *err) {
    CC_AUTO_CLOSE int folder = -1;
    struct sockaddr_un place;
    return cc_lease_locate(path, &folder, &place, err) &&
           connect_to((struct sockaddr *)&place, sizeof place, out, err);
}

/* A broker that hangs up without an answer leaves the matter to another, or to later. */
static void greet(call *self, int fd, const cc_public_key *ca) {
    CC_AUTO(cc_greeting) greeting = {.link = fd};
    CC_AUTO(cc_buffer) storage = {0};
    cc_frame answer;
    cc_link_hello hello = {self->lease->credential, self->granted != NULL};
    cc_deadline deadline = cc_deadline_in(cc_lease_silence_ms(self->lease->seconds));
    if (!cc_greeting_call(&greeting, ca, &hello, deadline, &storage, &answer, self->err)) {
        return;
    }
    bool wanted = answer.type == CC_LINK_LEASE && hello.first
                      ? cc_lease_decode(answer.payload, self->granted, self->err)
                      : answer.type == CC_LINK_KEEP || CC_FAIL(self->err, CC_ERR_NOT_FOUND,
                                                               "the broker does not want this VM");
    self->refused = !wanted;
    self->link = wanted ? CC_MOVE_FD(greeting.link) : -1;
}

static void call_socket(call *self) {
    int fd = -1;
    if (cc_dial_path(self->lease->address.text, &fd, self->err)) {
        greet(self, fd, NULL);
    } else {
        /* No broker can come to a home that is gone. */
        self->refused = self->err->code == CC_ERR_NOT_FOUND && self->lease->brokers.count == 0;
    }
}

static void call_broker(call *self, const struct cc_link_broker *broker) {
    const address_list hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    CC_AUTO(address_list) *found = NULL;
    int status = getaddrinfo(broker->host, broker->port, &hints, &found);
    if (status != 0) {
        cc_error_set(self->err, CC_ERR_UNAVAILABLE, "%s", gai_strerror(status));
    }
    for (const address_list *next = found; next != NULL && !is_over(self); next = next->ai_next) {
        int fd = -1;
        if (connect_to(next->ai_addr, next->ai_addrlen, &fd, self->err)) {
            cc_lease_watch_link(fd, self->lease->seconds);
            greet(self, fd, &self->lease->brokers.ca);
        }
    }
    if (self->link < 0) {
        cc_error_prepend(self->err, "%s port %s", broker->host, broker->port);
    }
}

static void call_each(call *self) {
    const cc_link_brokers *brokers = &self->lease->brokers;
    if (self->lease->address.text[0] != '\0') {
        call_socket(self);
    }
    /* Launchers start at different places, so that a dead broker's guests spread over the rest. */
    size_t start = (size_t)getpid();
    for (size_t i = 0; i < brokers->count && !is_over(self); i++) {
        call_broker(self, &brokers->all[(start + i) % brokers->count]);
    }
}

static bool keep_calling(call *self, int signals, int port, int *link) {
    cc_deadline end = cc_deadline_in((int64_t)self->lease->seconds * 1000);
    for (int pause_ms = PAUSE_MS;;) {
        call_each(self);
        if (is_over(self)) {
            *link = self->link;
            return !self->refused;
        }
        struct pollfd polled[] = {{signals, POLLIN, 0}, {port, POLLRDHUP, 0}};
        if (poll(polled, CC_COUNT(polled), pause_ms) > 0) {
            return CC_FAIL(self->err, CC_ERR_UNAVAILABLE, "the VM was stopped");
        }
        if (cc_deadline_left_ms(end) == 0) {
            return CC_FAIL(self->err, CC_ERR_TIMEOUT, "no broker took the VM within %u s: %s",
                           self->lease->seconds, self->err->message);
        }
        pause_ms += self->lease->brokers.count > 0 && pause_ms < PAUSE_MAX_MS ? PAUSE_MS : 0;
    }
}

bool cc_dial_first(cc_lease *lease, int *link, cc_error *err) {
    cc_lease granted = {0};
    call self = {.lease = lease, .granted = &granted, .link = -1, .err = err};
    if (!keep_calling(&self, -1, -1, link)) {
        return false;
    }
    *lease = granted;
    cc_lease_watch_link(*link, lease->seconds);
    return true;
}

bool cc_dial_again(const cc_lease *lease, int signals, int port, int *link, cc_error *err) {
    call self = {.lease = lease, .link = -1, .err = err};
    return keep_calling(&self, signals, port, link);
}

/* A broker that runs closes a connection on which nothing is said. */
bool cc_dial_finds_stalled(const cc_lease *lease, int link) {
    struct sockaddr_storage peer = {0};
    socklen_t len = sizeof peer;
    cc_error err;
    CC_AUTO_CLOSE int fd = -1;
    return getpeername(link, (struct sockaddr *)&peer, &len) == 0 &&
           (peer.ss_family == AF_UNIX
                ? lease->address.text[0] != '\0' && cc_dial_path(lease->address.text, &fd, &err)
                : connect_to((struct sockaddr *)&peer, len, &fd, &err)) &&
           shutdown(fd, SHUT_WR) == 0 &&
           !cc_io_wait(fd, POLLIN, cc_deadline_in(cc_lease_silence_ms(lease->seconds)), &err);
}
