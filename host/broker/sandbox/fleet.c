#include "host/broker/sandbox/fleet.h"

#include <openssl/crypto.h>
#include <sys/eventfd.h>

#include "host/broker/sandbox/takeover.h"
#include "host/broker/sandbox/tether.h"

#define SOCKET_NAME "launchers.sock"
#define RENEWALS_PER_TURN 8

static const cc_metric strays = {"cc_launchers_fenced_total",
                                 "Launchers whose guest no sandbox has, told to destroy it.", NULL};

bool cc_fleet_open(cc_fleet *fleet, const cc_broker *broker, const cc_sandbox_settings *settings,
                   cc_error *err) {
    *fleet = (cc_fleet){.broker = broker,
                        .settings = *settings,
                        .news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                        .workers = CC_WORKERS_NONE,
                        .returns.lock = PTHREAD_MUTEX_INITIALIZER,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    return (fleet->news >= 0 || CC_FAIL_ERRNO(err, "cannot create an event")) &&
           cc_path_format(&fleet->address, err, "%s/" SOCKET_NAME, broker->home.text) &&
           cc_door_open(broker, &fleet->address, &fleet->door, err);
}

/* Returns whether a guest has that credential. */
static bool offer(cc_fleet *fleet, const uint8_t digest[32], bool first, cc_greeting *greeting) {
    bool known = false;
    cc_guest *guest = NULL;
    (void)pthread_mutex_lock(&fleet->lock);
    LIST_FOREACH(guest, &fleet->guests, in_fleet) {
        if (CRYPTO_memcmp(guest->credential_sha256, digest, sizeof guest->credential_sha256) == 0) {
            (void)pthread_mutex_lock(&guest->lock);
            known = first == (guest->call == CC_CALL_FIRST);
            if (known) {
                cc_tether_answer(guest, greeting);
            }
            (void)pthread_mutex_unlock(&guest->lock);
            break;
        }
    }
    (void)pthread_mutex_unlock(&fleet->lock);
    return known;
}

static void meet(void *context, cc_greeting *greeting, const cc_link_hello *hello) {
    cc_fleet *fleet = context;
    cc_error err;
    uint8_t digest[32];
    /* Only the broker that issued a ticket knows it, so the launcher is left to try the next. */
    if (!cc_digest(EVP_sha256(), CC_BYTES_OF(hello->credential.bytes), digest, &err) ||
        offer(fleet, digest, hello->first, greeting) || hello->first) {
        return;
    }
    cc_stray stray = cc_takeover_meet(fleet->broker, digest);
    if (stray == CC_STRAY_AWAITED) {
        (void)offer(fleet, digest, false, greeting);
    } else if (stray == CC_STRAY_UNWANTED &&
               cc_greeting_answer(greeting, CC_LINK_DESTROY, NULL, &err)) {
        cc_metrics_count(fleet->broker->metrics, &strays, NULL, 1);
        if (greeting->tls == NULL) { /* Anyone could fill the log over TCP. */
            cc_broker_log("reaped a guest that no sandbox has");
        }
    }
}

bool cc_fleet_listen(cc_fleet *fleet, cc_error *err) {
    return cc_door_start(fleet->door, meet, fleet, err);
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
    cc_door_free(CC_MOVE(fleet->door));
    cc_close(&fleet->news);
}
