#include "guest-init/relay.h"

#include <poll.h>
#include <sys/socket.h>

#include "common/io.h"

typedef struct {
    int from, to;
    bool done;
    cc_bytes unsent;
    uint8_t room[64 << 10];
} direction;

/* Moves one read's worth, as far as it can without waiting. */
static void advance(direction *way) {
    if (!way->done && way->unsent.len == 0) {
        ssize_t count = recv(way->from, way->room, sizeof way->room, MSG_DONTWAIT);
        way->unsent = (cc_bytes){way->room, count > 0 ? (size_t)count : 0};
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) {
            way->done = true;
            (void)shutdown(way->to, SHUT_WR);
        }
    }
    if (!way->done && way->unsent.len > 0) {
        cc_error ignored;
        ssize_t count = cc_io_try_write(way->to, way->unsent);
        way->done = count < 0 ? errno != EAGAIN && errno != EINTR
                              : !cc_read_skip(&way->unsent, "sent", (size_t)count, &ignored);
    }
}

/* Its destination is always watched, for a hang-up. */
static void watch(const direction *way, struct pollfd polled[2]) {
    bool reads = !way->done && way->unsent.len == 0;
    polled[0] = (struct pollfd){reads ? way->from : -1, POLLIN, 0};
    polled[1] = (struct pollfd){way->done ? -1 : way->to, reads ? 0 : POLLOUT, 0};
}

void cc_relay(int first, int second) {
    CC_AUTO_FREE direction *ways = calloc(2, sizeof *ways);
    if (ways == NULL) {
        return;
    }
    ways[0].from = ways[1].to = first;
    ways[0].to = ways[1].from = second;
    while (!ways[0].done || !ways[1].done) {
        struct pollfd polled[4];
        watch(&ways[0], &polled[0]);
        watch(&ways[1], &polled[2]);
        if (poll(polled, CC_COUNT(polled), -1) < 0 && errno != EINTR) {
            return;
        }
        for (size_t i = 0; i < 2; i++) {
            if ((polled[2 * i + 1].revents & (POLLHUP | POLLERR)) != 0) {
                ways[i].done = true;
            } else if ((polled[2 * i].revents | polled[2 * i + 1].revents) != 0) {
                advance(&ways[i]);
            }
        }
    }
}
