#include "host/broker/sandbox/fleet.h"

#include <openssl/crypto.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "host/broker/sandbox/guest.h"
#include "host/home/home.h"

#define SOCKET_NAME "launchers.sock"
#define HELLO_TIMEOUT_MS 5000
#define RETRY_MS 100
#define RENEWALS_PER_TURN 8

bool cc_fleet_open(cc_fleet *fleet, const cc_broker *broker, const cc_sandbox_settings *settings,
                   cc_error *err) {
    *fleet = (cc_fleet){.broker = broker,
                        .settings = *settings,
                        .listener = -1,
                        .news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                        .workers = CC_WORKERS_NONE,
                        .greeters = CC_WORKERS_NONE,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    return (fleet->news >= 0 || CC_FAIL_ERRNO(err, "cannot create an event")) &&
           cc_path_format(&fleet->address, err, "%s/" SOCKET_NAME, broker->home.text) &&
           cc_lease_listen(fleet->address.text, &fleet->listener, err);
}

/* With the guest's lock held. Takes *link if the guest is waiting for it. */
static void offer(cc_guest *guest, int *link) {
    cc_error ignored;
    if (guest->state == CC_GUEST_AWAITED && !guest->ending &&
        cc_lease_answer(*link, true, cc_deadline_in(0), &ignored)) {
        cc_launcher_adopt(*link, &guest->launcher);
        guest->link = CC_MOVE_FD(*link);
        guest->state = CC_GUEST_STARTING;
        (void)pthread_cond_broadcast(&guest->changed);
    }
}

typedef struct {
    cc_fleet *fleet;
    int link;
} visit;

/* A launcher dials whenever its link ends. So this is also how it is told to destroy its VM. */
static void greet(void *argument) {
    CC_AUTO_FREE visit *self = argument;
    cc_fleet *fleet = self->fleet;
    CC_AUTO_CLOSE int link = self->link;
    cc_error err;
    cc_link_credential credential;
    uint8_t digest[32];
    if (!cc_home_peer_is_owner(link) ||
        !cc_lease_read_hello(link, cc_deadline_in(HELLO_TIMEOUT_MS), &credential, &err) ||
        !cc_digest(EVP_sha256(), CC_BYTES_OF(credential.bytes), digest, &err)) {
        return;
    }
    bool known = false;
    cc_guest *guest = NULL;
    (void)pthread_mutex_lock(&fleet->lock);
    LIST_FOREACH(guest, &fleet->guests, in_fleet) {
        if (CRYPTO_memcmp(guest->credential_sha256, digest, sizeof digest) == 0) {
            known = true;
            (void)pthread_mutex_lock(&guest->lock);
            offer(guest, &link);
            (void)pthread_mutex_unlock(&guest->lock);
        }
    }
    (void)pthread_mutex_unlock(&fleet->lock);
    if (link >= 0 && cc_lease_answer(link, false, cc_deadline_in(0), &err) && !known) {
        cc_broker_log("reaped a guest that no sandbox has");
    }
}

static void accept_launchers(void *argument) {
    cc_fleet *fleet = argument;
    for (;;) {
        CC_AUTO_CLOSE int link = accept4(fleet->listener, NULL, NULL, SOCK_CLOEXEC);
        if (link < 0 && errno == EINVAL) {
            return; /* The socket was shut down. */
        }
        cc_error ignored;
        visit *next = link < 0 ? NULL : malloc(sizeof *next);
        if (next != NULL) {
            *next = (visit){fleet, link};
        }
        if (next != NULL && cc_workers_start(&fleet->greeters, greet, next, &ignored)) {
            (void)CC_MOVE_FD(link); /* The greeter has it. */
        } else {
            free(next);
            (void)poll(NULL, 0, RETRY_MS); /* The launcher will dial again. */
        }
    }
}

bool cc_fleet_listen(cc_fleet *fleet, cc_error *err) {
    return cc_workers_start(&fleet->greeters, accept_launchers, fleet, err);
}

bool cc_fleet_join(cc_fleet *fleet, cc_guest *guest, cc_error *err) {
    (void)pthread_mutex_lock(&fleet->lock);
    bool open = !fleet->closed;
    if (open) {
        LIST_INSERT_HEAD(&fleet->guests, guest, in_fleet);
    }
    (void)pthread_mutex_unlock(&fleet->lock);
    return open || CC_FAIL(err, CC_ERR_UNAVAILABLE, "the broker is stopping");
}

void cc_fleet_leave(cc_fleet *fleet, cc_guest *guest) {
    (void)pthread_mutex_lock(&fleet->lock);
    LIST_REMOVE(guest, in_fleet);
    (void)pthread_mutex_unlock(&fleet->lock);
}

static void renew(void *guest) {
    cc_guest_renew(guest);
    cc_guest_release(guest);
}

static bool start_renewal_if_due(cc_guest *guest) {
    cc_error ignored;
    (void)pthread_mutex_lock(&guest->lock);
    bool due = guest->state == CC_GUEST_READY && cc_deadline_left_ms(guest->renewal) == 0;
    if (due && cc_workers_start(&guest->fleet->workers, renew, cc_guest_retain(guest), &ignored)) {
        guest->renewal = CC_NEVER;
    } else if (due) {
        guest->references--; /* Its own thread still has one. */
    }
    (void)pthread_mutex_unlock(&guest->lock);
    return due;
}

void cc_fleet_renew(cc_fleet *fleet) {
    size_t started = 0;
    cc_guest *guest = NULL;
    (void)pthread_mutex_lock(&fleet->lock);
    LIST_FOREACH(guest, &fleet->guests, in_fleet) {
        started += started < RENEWALS_PER_TURN && start_renewal_if_due(guest);
    }
    (void)pthread_mutex_unlock(&fleet->lock);
}

void cc_fleet_close(cc_fleet *fleet, const cc_error *cause) {
    cc_guest *guest = NULL;
    (void)pthread_mutex_lock(&fleet->lock);
    fleet->closed = true;
    LIST_FOREACH(guest, &fleet->guests, in_fleet) {
        cc_guest_end(guest, cause);
    }
    (void)pthread_mutex_unlock(&fleet->lock);
    cc_workers_wait(&fleet->workers);
}

void cc_fleet_drop(cc_fleet *fleet) {
    if (fleet->listener >= 0) {
        (void)unlink(fleet->address.text);
        (void)shutdown(fleet->listener, SHUT_RDWR);
    }
    cc_workers_wait(&fleet->greeters);
    cc_close(&fleet->listener);
    cc_close(&fleet->news);
}
