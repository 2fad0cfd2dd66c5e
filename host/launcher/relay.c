#include "host/launcher/relay.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "common/io.h"
#include "host/link/dial.h"

#define LANE_SIZE ((size_t)256 << 10)

/* One direction. It reads only when it is empty, which is the back-pressure. */
typedef struct {
    int from;
    int to;
    uint8_t *data;
    cc_bytes pending;
    bool from_ended;
    bool to_ended;
} lane;

enum {
    LINK_IN,
    GUEST_OUT,
    GUEST_IN,
    LINK_OUT,
    UART,
    WATCH,
    SIGNALS,
    POLLED
};

/* A socket that has hung up is always ready, so one with nothing to do is left out. */
static struct pollfd entry(bool wanted, int fd, short events) {
    return (struct pollfd){.fd = wanted ? fd : -1, .events = events};
}

static void advance(lane *self, bool readable) {
    if (readable && self->pending.len == 0) {
        ssize_t count = read(self->from, self->data, LANE_SIZE);
        self->from_ended = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
        self->pending = (cc_bytes){self->data, count > 0 ? (size_t)count : 0};
    }
    if (self->pending.len > 0) {
        ssize_t count = cc_io_try_write(self->to, self->pending);
        self->to_ended = count < 0 && errno != EAGAIN && errno != EINTR;
        size_t done = self->to_ended ? self->pending.len : count > 0 ? (size_t)count : 0;
        self->pending = (cc_bytes){self->pending.data + done, self->pending.len - done};
    }
}

/* Only a launcher that has other brokers to go to asks why its own is silent. */
static cc_deadline next_knock(const cc_lease *lease) {
    return lease->brokers.count > 0 ? cc_deadline_in(cc_lease_silence_ms(lease->seconds))
                                    : CC_NEVER;
}

static bool is_deserted(const cc_lease *lease, int link, bool heard, cc_deadline *knock) {
    bool due = !heard && cc_deadline_left_ms(*knock) == 0;
    bool stalled = due && cc_dial_finds_stalled(lease, link);
    if (heard || due) {
        *knock = next_knock(lease);
    }
    return stalled;
}

static bool run(lane *down, lane *up, const cc_lease *lease, cc_machine *machine, cc_uart *uart,
                int signals, cc_relay_end *end, cc_error *err) {
    cc_deadline knock = next_knock(lease);
    for (bool watching = true;;) {
        bool held = down->pending.len > 0;
        struct pollfd fds[POLLED] = {
            [LINK_IN] = entry(true, down->from, held ? POLLRDHUP : POLLIN),
            [GUEST_IN] = entry(held, down->to, POLLOUT),
            [GUEST_OUT] = entry(up->pending.len == 0, up->from, POLLIN),
            [LINK_OUT] = entry(true, up->to, up->pending.len > 0 ? POLLOUT : 0),
            [UART] = entry(true, uart->fd, cc_uart_events(uart)),
            [WATCH] = entry(watching, machine->watch, POLLIN),
            [SIGNALS] = entry(true, signals, POLLIN),
        };
        if (poll(fds, POLLED, cc_deadline_left_ms(knock)) < 0 && errno != EINTR) {
            return CC_FAIL_ERRNO(err, "cannot wait for the link");
        }
        advance(down, fds[LINK_IN].revents != 0);
        advance(up, fds[GUEST_OUT].revents != 0);
        if (fds[UART].revents != 0) {
            cc_uart_serve(uart);
        }
        if (fds[WATCH].revents != 0 && machine->ops->has_stopped(machine)) {
            watching = false;
            (void)shutdown(machine->channel, SHUT_RDWR); /* What has arrived can still be read. */
        }
        /* A guest that does not read must not keep its VM alive past the link. */
        bool hung_up =
            (held && fds[LINK_IN].revents != 0) || (fds[LINK_OUT].revents & ~POLLOUT) != 0;
        if (fds[SIGNALS].revents != 0) {
            *end = CC_RELAY_SIGNALLED;
        } else if (down->from_ended || up->to_ended || hung_up ||
                   is_deserted(lease, down->from, fds[LINK_IN].revents != 0, &knock)) {
            *end = CC_RELAY_LINK_CLOSED;
        } else if (up->from_ended) {
            *end = CC_RELAY_GUEST_ENDED;
        } else {
            continue;
        }
        return true;
    }
}

static bool relink(int link_in, int link_out, const cc_lease *lease, int signals, int port) {
    cc_error ignored;
    CC_AUTO_CLOSE int link = -1;
    if (lease->brokers.count > 0) {
        (void)shutdown(link_in, SHUT_RDWR); /* A stalled broker is to find it closed. */
    }
    return lease->seconds > 0 && cc_dial_again(lease, signals, port, &link, &ignored) &&
           dup2(link, link_in) >= 0 && dup2(link, link_out) >= 0;
}

bool cc_relay_run(int link_in, int link_out, const cc_lease *lease, cc_machine *machine,
                  cc_uart *uart, int signals, cc_relay_end *end, cc_error *err) {
    CC_AUTO_FREE uint8_t *memory = malloc(2 * LANE_SIZE);
    if (memory == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    do {
        lane down = {.from = link_in, .to = machine->channel, .data = memory};
        lane up = {.from = machine->channel, .to = link_out, .data = memory + LANE_SIZE};
        if (!cc_io_set_nonblocking(link_in, err) || !cc_io_set_nonblocking(link_out, err) ||
            !cc_io_set_nonblocking(machine->channel, err) ||
            !run(&down, &up, lease, machine, uart, signals, end, err)) {
            return false;
        }
    } while (*end == CC_RELAY_LINK_CLOSED &&
             relink(link_in, link_out, lease, signals, machine->channel));
    return true;
}

bool cc_relay_catch_signals(int *signals, cc_error *err) {
    sigset_t set;
    (void)sigemptyset(&set);
    (void)sigaddset(&set, SIGHUP);
    (void)sigaddset(&set, SIGINT);
    (void)sigaddset(&set, SIGTERM);
    *signals = signalfd(-1, &set, SFD_CLOEXEC);
    return (*signals >= 0 && sigprocmask(SIG_BLOCK, &set, NULL) == 0) ||
           CC_FAIL_ERRNO(err, "cannot catch signals");
}
