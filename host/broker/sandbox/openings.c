#include "host/broker/sandbox/openings.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "common/handoff.h"
#include "common/io.h"

#define RETRY_MS 100

typedef struct cc_opening_request {
    cc_service service;
    int fd;
    uint64_t tag;
    STAILQ_ENTRY(cc_opening_request) in_queue;
} request;

/* It belongs to the thread that waits. */
typedef struct cc_parking {
    int *streams;
    uint64_t tags[CC_PARKED_STREAMS];
    bool parked;
    bool over;
} parking;

bool cc_openings_init(cc_openings *openings, cc_error *err) {
    *openings = (cc_openings){.event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&openings->requests);
    return openings->event >= 0 || CC_FAIL_ERRNO(err, "cannot create an event");
}

void cc_openings_drop(cc_openings *openings) {
    cc_openings_close(openings);
    cc_close(&openings->event);
}

/* A stream is known by the socket that its user holds. No two sockets have one cookie. */
static uint64_t tag_of(int socket) {
    uint64_t cookie = 0;
    (void)getsockopt(socket, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}

static bool enqueue(cc_openings *openings, request *next, cc_error *err) {
    if (openings->closed) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the channel has ended");
    }
    if (openings->count == CC_MUX_MAX_STREAMS) {
        return CC_FAIL(err, CC_ERR_LIMIT, "a guest has at most %d streams", CC_MUX_MAX_STREAMS);
    }
    STAILQ_INSERT_TAIL(&openings->requests, next, in_queue);
    openings->count++;
    (void)eventfd_write(openings->event, 1);
    return true;
}

bool cc_openings_ask(cc_openings *openings, cc_service service, int *out, cc_error *err) {
    CC_AUTO_CLOSE int ours = -1;
    CC_AUTO_CLOSE int theirs = -1;
    if (!cc_socket_pair(SOCK_STREAM, &ours, &theirs, err)) {
        return false;
    }
    request *next = malloc(sizeof *next);
    if (next == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *next = (request){.service = service, .fd = theirs, .tag = tag_of(ours)};
    (void)pthread_mutex_lock(&openings->lock);
    bool queued = enqueue(openings, next, err);
    (void)pthread_mutex_unlock(&openings->lock);
    if (!queued) {
        free(next);
        return false;
    }
    (void)CC_MOVE_FD(theirs);
    *out = CC_MOVE_FD(ours);
    return true;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the multiplexer's thread changes them.
void cc_openings_park(cc_openings *openings, int streams[CC_PARKED_STREAMS]) {
    parking self = {.streams = streams};
    for (size_t i = 0; i < CC_PARKED_STREAMS; i++) {
        self.tags[i] = tag_of(streams[i]);
    }
    (void)pthread_mutex_lock(&openings->lock);
    if (!openings->closed && openings->parking == NULL) {
        openings->parking = &self;
        (void)eventfd_write(openings->event, 1);
        while (!self.over) {
            (void)pthread_cond_wait(&openings->changed, &openings->lock);
        }
    }
    (void)pthread_mutex_unlock(&openings->lock);
}

static void end_parking(cc_openings *openings) {
    if (openings->parking != NULL) {
        CC_MOVE(openings->parking)->over = true;
        (void)pthread_cond_broadcast(&openings->changed);
    }
}

static void close_all(int fds[CC_PARKED_STREAMS]) {
    for (size_t i = 0; i < CC_PARKED_STREAMS; i++) {
        cc_close(&fds[i]);
    }
}

/* Only this thread writes to them, so those that are empty now stay so. */
static bool park(parking *self, cc_mux *mux) {
    for (size_t i = 0; i < CC_PARKED_STREAMS; i++) {
        if (self->tags[i] == 0 || poll(&(struct pollfd){self->streams[i], POLLIN, 0}, 1, 0) != 0) {
            return false;
        }
    }
    self->parked = cc_mux_park(mux, self->tags, CC_PARKED_STREAMS);
    if (self->parked) {
        close_all(self->streams);
    }
    return self->parked;
}

static bool unpark(parking *self, cc_mux *mux, cc_error *err) {
    int theirs[CC_PARKED_STREAMS] = {-1, -1};
    for (size_t i = 0; i < CC_PARKED_STREAMS; i++) {
        if (!cc_socket_pair(SOCK_STREAM, &self->streams[i], &theirs[i], err) ||
            !cc_io_set_nonblocking(theirs[i], err)) {
            close_all(self->streams);
            close_all(theirs);
            return false;
        }
    }
    for (size_t i = 0; i < CC_PARKED_STREAMS; i++) {
        cc_mux_unpark(mux, self->tags[i], tag_of(self->streams[i]), theirs[i]);
    }
    return true;
}

static bool tend_parking(cc_openings *openings, cc_mux *mux, cc_error *err) {
    parking *self = openings->parking;
    if (self == NULL || (self->parked ? !cc_mux_is_roused(mux) : park(self, mux))) {
        return true;
    }
    if (self->parked && !unpark(self, mux, err)) {
        return false;
    }
    end_parking(openings);
    return true;
}

static request *dequeue(cc_openings *openings) {
    request *first = STAILQ_FIRST(&openings->requests);
    if (first != NULL) {
        STAILQ_REMOVE_HEAD(&openings->requests, in_queue);
        openings->count--;
    }
    return first;
}

bool cc_openings_serve(cc_openings *openings, cc_mux *mux, cc_error *err) {
    eventfd_t ignored = 0;
    (void)eventfd_read(openings->event, &ignored);
    bool opened = true;
    (void)pthread_mutex_lock(&openings->lock);
    for (request *next; (next = dequeue(openings)) != NULL; free(next)) {
        opened &= cc_mux_open(mux, next->service, next->fd, next->tag, err);
    }
    bool tended = tend_parking(openings, mux, err);
    (void)pthread_mutex_unlock(&openings->lock);
    if (!tended) {
        (void)poll(NULL, 0, RETRY_MS); /* Out of descriptors, and the multiplexer stays roused. */
    }
    return opened && tended;
}

void cc_openings_close(cc_openings *openings) {
    (void)pthread_mutex_lock(&openings->lock);
    openings->closed = true;
    for (request *next; (next = dequeue(openings)) != NULL; free(next)) {
        cc_close(&next->fd);
    }
    end_parking(openings);
    (void)pthread_mutex_unlock(&openings->lock);
}
