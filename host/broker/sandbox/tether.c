#include "host/broker/sandbox/tether.h"

#include <poll.h>
#include <sys/socket.h>

#include "common/handoff.h"
#include "host/broker/hosts/hosts.h"

#define LOCAL_RETURN_MS 15000 /* On the Unix socket, a launcher dials five times a second. */
#define BLOCKED_MS 3000       /* For the room of a sandbox that has just ended to come free. */
#define LOOK_MS 250
#define FIRST_LOOK_MAX_MS 1000
#define LOOK_MAX_MS 5000
#define RETURNS_PER_MINUTE 6
#define HOST_RETURNS_PER_MINUTE 600

static const cc_metric delays = {
    "cc_returns_delayed_total", "Launchers that came back too often, and had to dial again.", NULL};

static const cc_hosts *hosts_of(const cc_guest *guest) {
    return guest->fleet->broker->hosts;
}

static bool draw_lease(cc_guest *guest, uint32_t seconds, cc_lease *out, cc_error *err) {
    *out = (cc_lease){.seconds = seconds, .brokers = hosts_of(guest)->brokers};
    return cc_random(out->credential.bytes, sizeof out->credential.bytes, err) &&
           cc_digest(EVP_sha256(), CC_BYTES_OF(out->credential.bytes), guest->credential_sha256,
                     err);
}

bool cc_tether_start(cc_guest *guest, uint32_t lease_s, cc_error *err) {
    const cc_spec *spec = &guest->spec;
    guest->lease_s = lease_s;
    guest->roams = lease_s > 0 && hosts_of(guest)->brokers.count > 0;
    if (hosts_of(guest)->nomad != NULL && spec->via == NULL && spec->dump == NULL) {
        return true; /* Nomad may be slow, so that is left to the guest's own thread. */
    }
    cc_lease lease;
    if (!draw_lease(guest, lease_s, &lease, err)) {
        return false;
    }
    lease.address = guest->fleet->address;
    return cc_launcher_start(spec, &lease, &guest->link, &guest->launcher, err);
}

void cc_tether_expect(cc_guest *guest) {
    guest->lease_s = guest->fleet->settings.lease_s;
    guest->roams = guest->lease_s > 0 && hosts_of(guest)->brokers.count > 0;
    guest->call = CC_CALL_RETURN;
    guest->state = CC_GUEST_AWAITED;
}

/* A ticket passes through Nomad, so it is spent by its first use. */
static bool answer_ticket(cc_guest *guest, cc_greeting *greeting, cc_error *err) {
    cc_lease lease;
    CC_AUTO(json_t) *json = NULL;
    return draw_lease(guest, guest->lease_s, &lease, err) &&
           (lease.seconds == 0 ? cc_greeting_answer(greeting, CC_LINK_KEEP, NULL, err)
                               : cc_lease_encode(&lease, &json, err) &&
                                     cc_greeting_answer(greeting, CC_LINK_LEASE, json, err));
}

/* Each return costs a verdict and its records, which a host must not be able to ask for at will. */
static bool may_return(cc_guest *guest) {
    cc_rates *rates = &guest->fleet->returns;
    const char *host = guest->job.host.id;
    int64_t now_ns = cc_monotonic_ns();
    return cc_rates_spend(rates, guest->terms.host_data_hex, RETURNS_PER_MINUTE, now_ns) == 0 &&
           (host[0] == '\0' || cc_rates_spend(rates, host, HOST_RETURNS_PER_MINUTE, now_ns) == 0);
}

static void take_call(cc_guest *guest, cc_greeting *greeting) {
    cc_error ignored;
    if (guest->call == CC_CALL_RETURN && !may_return(guest)) {
        cc_metrics_count(guest->fleet->broker->metrics, &delays, NULL, 1);
        return;
    }
    if (guest->call == CC_CALL_FIRST ? answer_ticket(guest, greeting, &ignored)
                                     : cc_greeting_answer(greeting, CC_LINK_KEEP, NULL, &ignored)) {
        guest->link = CC_MOVE_FD(greeting->link);
        cc_launcher_adopt(guest->link, &guest->launcher);
        cc_lease_watch_link(guest->link, guest->lease_s);
        guest->call = CC_CALL_NONE;
        guest->state = CC_GUEST_STARTING;
        (void)pthread_cond_broadcast(&guest->changed);
    }
}

/* A launcher dials whenever its link ends. So this is also how it is told to destroy its VM. */
void cc_tether_answer(cc_guest *guest, cc_greeting *greeting) {
    cc_error ignored;
    if (guest->spared) {
        return; /* Once the guest has gone, the sandbox's record decides. */
    }
    if (guest->call != CC_CALL_NONE && !guest->ending) {
        take_call(guest, greeting);
    } else if (guest->roams && !guest->ending && !guest->parted) {
        (void)shutdown(guest->link, SHUT_RDWR); /* It was the first to see that the link is dead. */
    } else {
        (void)!cc_greeting_answer(greeting, CC_LINK_DESTROY, NULL, &ignored);
    }
}

/* Returns whether there is no more to wait for. */
static bool wait_until(cc_guest *guest, cc_deadline deadline) {
    cc_error ignored;
    (void)pthread_mutex_lock(&guest->lock);
    while (guest->call != CC_CALL_NONE && !guest->ending && cc_deadline_left_ms(deadline) > 0 &&
           cc_wait_for_client(&guest->changed, &guest->lock, -1, &ignored)) {
    }
    bool over = guest->call == CC_CALL_NONE || guest->ending;
    (void)pthread_mutex_unlock(&guest->lock);
    return over;
}

static cc_job_status look(cc_guest *guest, cc_error *account) {
    const cc_nomad *nomad = hosts_of(guest)->nomad;
    cc_job job = guest->job;
    if (nomad == NULL || job.id[0] == '\0') {
        return CC_JOB_UNKNOWN;
    }
    cc_job_status status = cc_job_look(nomad, &job, account);
    (void)pthread_mutex_lock(&guest->lock);
    guest->job.host = job.host;
    (void)pthread_mutex_unlock(&guest->lock);
    return status;
}

/* Gives up early if Nomad says that no launcher will come. `err` has a default account. */
static bool await_call(cc_guest *guest, cc_deadline deadline, int look_max_ms, cc_error *err) {
    cc_deadline patience = cc_deadline_in(BLOCKED_MS);
    for (int pause_ms = LOOK_MS;
         cc_deadline_left_ms(deadline) > 0 && !wait_until(guest, cc_deadline_in(pause_ms));
         pause_ms += pause_ms < look_max_ms ? LOOK_MS : 0) {
        cc_job_status status = look(guest, err);
        if (status == CC_JOB_ENDED ||
            (status == CC_JOB_BLOCKED && cc_deadline_left_ms(patience) == 0)) {
            break;
        }
    }
    (void)pthread_mutex_lock(&guest->lock);
    guest->call = CC_CALL_NONE; /* Now it is too late. */
    guest->state = CC_GUEST_STARTING;
    bool came = guest->link >= 0;
    (void)pthread_mutex_unlock(&guest->lock);
    return came;
}

static bool submit(cc_guest *guest, cc_error *err) {
    cc_lease ticket;
    (void)pthread_mutex_lock(&guest->fleet->lock);
    (void)pthread_mutex_lock(&guest->lock);
    bool drawn = draw_lease(guest, guest->spec.boot_timeout_s, &ticket, err);
    guest->call = CC_CALL_FIRST;
    (void)pthread_mutex_unlock(&guest->lock);
    (void)pthread_mutex_unlock(&guest->fleet->lock);
    cc_job job = {0};
    bool submitted = drawn && cc_job_submit(hosts_of(guest)->nomad, &guest->spec, &ticket,
                                            guest->lease_s, &job, err);
    (void)pthread_mutex_lock(&guest->lock);
    guest->job = job;
    (void)pthread_mutex_unlock(&guest->lock);
    return submitted;
}

/* The host is taken from Nomad, and never from the launcher. */
static bool find_host(cc_guest *guest, cc_deadline deadline, cc_error *err) {
    while (guest->job.host.id[0] == '\0' && look(guest, err) != CC_JOB_PLACED) {
        if (cc_deadline_left_ms(deadline) == 0 || !cc_guest_check(guest, err)) {
            return false;
        }
        (void)poll(NULL, 0, LOOK_MS);
    }
    return true;
}

static bool place(cc_guest *guest, cc_error *err) {
    cc_deadline deadline = cc_deadline_in((int64_t)guest->spec.boot_timeout_s * 1000);
    cc_error_set(err, CC_ERR_UNAVAILABLE, "no launcher dialled in");
    return (submit(guest, err) && await_call(guest, deadline, FIRST_LOOK_MAX_MS, err) &&
            find_host(guest, deadline, err)) ||
           CC_FAIL_CONTEXT(err, "the VM did not start");
}

static bool await_return(cc_guest *guest, cc_error *err) {
    int64_t wait_ms = guest->roams ? (int64_t)guest->lease_s * 1000 : LOCAL_RETURN_MS;
    cc_error_set(err, CC_ERR_UNAVAILABLE, "it did not come back %s",
                 guest->roams ? "within its lease" : "when the broker restarted");
    return await_call(guest, cc_deadline_in(wait_ms), LOOK_MAX_MS, err) ||
           CC_FAIL(err, CC_ERR_UNAVAILABLE, "the guest was lost: %s", err->message);
}

bool cc_tether_await(cc_guest *guest, cc_error *err) {
    return guest->order == NULL ? await_return(guest, err) : guest->link >= 0 || place(guest, err);
}

static bool has_been_attested(const cc_guest *guest) {
    return guest->order == NULL || guest->state == CC_GUEST_READY;
}

bool cc_tether_is_loose(const cc_guest *guest) {
    return guest->roams && !guest->parted && has_been_attested(guest) &&
           (guest->link < 0 || poll(&(struct pollfd){guest->link, POLLRDHUP, 0}, 1, 0) > 0);
}

/* Decides what becomes of the VM, and returns whether it is spared. */
static bool settle(cc_guest *guest, const cc_error *cause) {
    cc_error ignored;
    bool broken = guest->roams && cause->code == CC_ERR_UNAVAILABLE &&
                  cc_guest_check(guest, &ignored) && !cc_launcher_has_ended(&guest->launcher);
    (void)pthread_mutex_lock(&guest->lock);
    bool came = guest->link >= 0;
    guest->cut = broken && came && !guest->ending && has_been_attested(guest);
    guest->spared = guest->spared || guest->cut || (!came && cc_tether_is_loose(guest));
    guest->parted = true;
    guest->call = CC_CALL_NONE;
    bool spared = guest->spared;
    (void)shutdown(guest->link, SHUT_RDWR);
    (void)pthread_mutex_unlock(&guest->lock);
    return spared;
}

static void purge(const cc_guest *guest) {
    cc_error err;
    const cc_nomad *nomad = hosts_of(guest)->nomad;
    if (nomad != NULL && guest->job.id[0] != '\0' && !cc_job_purge(nomad, guest->job.id, &err)) {
        cc_broker_log("the job %s is left until it ends: %s", guest->job.id, err.message);
    }
}

/* Whether nobody waits for a spared VM, and its host is lost too. Nomad would replace its job. */
static bool is_given_up(cc_guest *guest) {
    cc_error ignored;
    (void)pthread_mutex_lock(&guest->lock);
    bool awaited = guest->cut || guest->let_go;
    (void)pthread_mutex_unlock(&guest->lock);
    cc_job_status status = awaited ? CC_JOB_UNKNOWN : look(guest, &ignored);
    return status == CC_JOB_CUT_OFF || status == CC_JOB_ENDED;
}

void cc_tether_part(cc_guest *guest, cc_error *cause) {
    if (settle(guest, cause)) {
        cc_launcher_leave(&guest->launcher);
        if (is_given_up(guest)) {
            purge(guest);
        }
        return;
    }
    char said[400];
    cc_launcher_stop(&guest->launcher, said, sizeof said);
    if (cause->code == CC_ERR_UNAVAILABLE && said[0] != '\0') {
        cc_error_set(cause, cause->code, "%s; the host says: %s", cause->message, said);
    }
    purge(guest);
}
