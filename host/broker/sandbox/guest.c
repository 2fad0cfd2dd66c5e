#include "host/broker/sandbox/guest.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "common/channel/mux.h"
#include "common/text.h"
#include "host/broker/audit/audit.h"
#include "host/broker/launch/launch.h"
#include "host/broker/sandbox/tether.h"

#define RECORD_VERSION 1

static void lock(cc_guest *guest) {
    (void)pthread_mutex_lock(&guest->lock);
}

static void unlock(cc_guest *guest) {
    (void)pthread_mutex_unlock(&guest->lock);
}

static int64_t max_age_ms(const cc_guest *guest) {
    return (int64_t)guest->fleet->settings.evidence_age_s * 1000;
}

bool cc_guest_assign(cc_guest *guest, const cc_subject *subject, cc_error *err) {
    CC_AUTO(json_t) *names = NULL;
    if (!cc_json_pack(&names, err, "[s? s? s? s? s? s?]", subject->tenant, subject->user,
                      subject->thread, subject->sandbox, subject->lineage, subject->image)) {
        return false;
    }
    lock(guest);
    json_t *earlier = guest->names;
    guest->names = names;
    unlock(guest);
    names = earlier;
    return true;
}

/* The result borrows from *names. */
static cc_subject subject_of(cc_guest *guest, json_t **names) {
    lock(guest);
    *names = json_incref(guest->names);
    unlock(guest);
    cc_subject subject = {.tee = cc_tee_name(guest->spec.tee),
                          .simulated = cc_tee_is_simulated(guest->spec.tee)};
    const char **fields[] = {&subject.tenant,  &subject.user,    &subject.thread,
                             &subject.sandbox, &subject.lineage, &subject.image};
    for (size_t i = 0; i < CC_COUNT(fields); i++) {
        *fields[i] = json_string_value(json_array_get(*names, i));
    }
    return subject;
}

static void say(cc_guest *guest, const char *event, const char *detail) {
    CC_AUTO(json_t) *names = NULL;
    const char *sandbox = subject_of(guest, &names).sandbox;
    cc_broker_log("%s%s: %s: %s", sandbox == NULL ? "a pooled guest" : "sandbox ",
                  sandbox == NULL ? "" : sandbox, event, detail);
}

static void end(cc_guest *guest, const cc_error *cause, bool spare) {
    lock(guest);
    if (!guest->ending) {
        guest->ending = true;
        guest->cause = *cause;
        guest->let_go = spare;
        /* A VM that another broker may have by now is not this one's to destroy. */
        guest->spared = guest->spared || (spare && !guest->parted) || cc_tether_is_loose(guest);
    }
    (void)shutdown(guest->link, SHUT_RDWR); /* Wakes the thread, but not from a fetch. */
    (void)pthread_cond_broadcast(&guest->changed);
    unlock(guest);
}

void cc_guest_end(cc_guest *guest, const cc_error *cause) {
    end(guest, cause, false);
}

void cc_guest_let_go(cc_guest *guest) {
    end(guest, &(cc_error){CC_ERR_UNAVAILABLE, "the guest was left to another broker"}, true);
}

bool cc_guest_was_cut(cc_guest *guest) {
    lock(guest);
    bool cut = guest->cut;
    unlock(guest);
    return cut;
}

cc_host cc_guest_host(cc_guest *guest) {
    lock(guest);
    cc_host host = guest->job.host;
    unlock(guest);
    return host;
}

bool cc_guest_check(cc_guest *guest, cc_error *err) {
    lock(guest);
    bool ending = guest->ending;
    if (ending) {
        *err = guest->cause;
    }
    unlock(guest);
    return !ending;
}

static void enter(cc_guest *guest, cc_guest_state state) {
    lock(guest);
    guest->state = state;
    (void)pthread_cond_broadcast(&guest->changed);
    unlock(guest);
    (void)eventfd_write(guest->fleet->news, 1);
}

static bool keep_attestation(cc_guest *guest, const cc_attestation *attestation, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    if (!cc_json_dump(attestation->record, JSON_COMPACT, &text, err)) {
        return false;
    }
    lock(guest);
    cc_buffer_drop(&guest->attestation);
    guest->attestation = cc_buffer_move(&text);
    guest->attested_ms = attestation->challenged.at_ms;
    guest->renewal = (cc_deadline){guest->attested_ms + max_age_ms(guest) / 2};
    unlock(guest);
    return true;
}

static cc_deadline expiry(cc_guest *guest) {
    lock(guest);
    cc_deadline end = {guest->attested_ms + max_age_ms(guest)};
    unlock(guest);
    return end;
}

/* Returns only when the channel fails or the evidence is too old. */
static void carry_streams(cc_guest *guest, cc_mux *mux, cc_error *err) {
    while (cc_deadline_left_ms(expiry(guest)) != 0) {
        if (cc_mux_run(mux, guest->openings.event, expiry(guest), err)) {
            if (!cc_openings_serve(&guest->openings, mux, err)) {
                say(guest, "no stream", err->message);
            }
        } else if (err->code != CC_ERR_TIMEOUT) {
            cc_error_prepend(err, "the guest was lost");
            return;
        }
    }
    cc_error_set(err, CC_ERR_UNTRUSTED, "the guest's evidence was not renewed within %u s",
                 guest->fleet->settings.evidence_age_s);
}

static bool attest(cc_guest *guest, SSL **tls, cc_error *err) {
    const cc_broker *broker = guest->fleet->broker;
    CC_AUTO(json_t) *names = NULL;
    CC_AUTO(cc_attestation) attestation = {0};
    cc_subject subject = subject_of(guest, &names);
    if (!cc_tether_await(guest, err) || !cc_trust_stamp_take(broker, &guest->stamp, err) ||
        !(guest->order != NULL ? cc_launch_guest(broker, &guest->spec, &subject, guest->link,
                                                 &guest->terms, tls, &attestation, err)
                               : cc_launch_rejoin(broker, &guest->terms, &subject, guest->link, tls,
                                                  &attestation, err))) {
        return false;
    }
    char text[sizeof guest->terms.release + 32];
    (void)snprintf(text, sizeof text, "%s%s, release %s", subject.simulated ? "simulated " : "",
                   cc_tee_is_tdx(guest->spec.tee) ? "tdx" : "snp", guest->terms.release);
    say(guest, guest->order != NULL ? "attested" : "reconnected and attested", text);
    return cc_tls_exporter(*tls, guest->exporter, err) &&
           keep_attestation(guest, &attestation, err);
}

static void finish(cc_guest *guest, cc_error *cause) {
    cc_tether_part(guest, cause);
    cc_guest_end(guest, cause);
    if (!cc_guest_check(guest, cause)) {
        say(guest, cc_guest_was_cut(guest) ? "its link was cut" : "the guest ended",
            cause->message);
    }
}

static void live(void *argument) {
    CC_AUTO(cc_guest) *guest = argument;
    cc_error err;
    SSL *tls = NULL;
    cc_mux *mux = NULL;
    if (attest(guest, &tls, &err) && cc_mux_new(tls, NULL, NULL, &mux, &err)) {
        enter(guest, CC_GUEST_READY);
        carry_streams(guest, mux, &err);
    }
    /* In this order, whoever sees a stream end finds the guest ending and the cause recorded. */
    finish(guest, &err);
    cc_mux_free(mux);
    SSL_free(tls);
    cc_openings_close(&guest->openings);
    cc_fleet_leave(guest->fleet, guest);
    enter(guest, CC_GUEST_GONE);
}

static bool guest_new(cc_fleet *fleet, const cc_subject *subject, cc_guest **out, cc_error *err) {
    cc_guest *guest = *out = malloc(sizeof *guest);
    if (guest == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *guest = (cc_guest){.fleet = fleet,
                        .references = 1,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER,
                        .link = -1,
                        .launcher = CC_LAUNCHER_NONE};
    return cc_openings_init(&guest->openings, err) && cc_guest_assign(guest, subject, err);
}

static bool start_thread(cc_guest *guest, cc_error *err) {
    if (cc_fleet_join(guest->fleet, guest, err)) {
        if (cc_workers_start(&guest->fleet->workers, live, cc_guest_retain(guest), err)) {
            return true;
        }
        guest->references--;
        cc_fleet_leave(guest->fleet, guest);
    }
    finish(guest, err);
    return false;
}

bool cc_guest_order(json_t *request, const char *tenant, const char *image_id, json_t **out,
                    cc_error *err) {
    return cc_json_pack(out, err, "{s:O, s:s, s:s}", "request", request, "tenant", tenant,
                        "image_id", image_id);
}

static bool read_order(cc_guest *guest, json_t *order, cc_error *err) {
    cc_spec *spec = &guest->spec;
    guest->order = json_incref(order);
    if (!cc_spec_read(json_object_get(order, "request"), spec, err)) {
        return false;
    }
    spec->tenant = cc_json_text(order, "tenant");
    spec->image_id = cc_json_text(order, "image_id");
    if (spec->via == NULL && spec->dump == NULL && guest->fleet->settings.via != NULL) {
        spec->via = guest->fleet->settings.via;
        spec->launcher_environment = NULL;
    }
    /* A launcher with an environment of its own would not see the broker's. */
    const char *accel = getenv("CC_ACCEL");
    return spec->via != NULL || spec->accel != CC_ACCEL_AUTO || !cc_tee_is_simulated(spec->tee) ||
           accel == NULL || accel[0] == '\0' || cc_accel_parse(accel, &spec->accel, err);
}

static bool start_launcher(cc_guest *guest, bool leased, cc_error *err) {
    const cc_fleet *fleet = guest->fleet;
    CC_AUTO(json_t) *names = NULL;
    char shape[CC_SHAPE_SIZE];
    cc_subject subject = subject_of(guest, &names);
    cc_audit_event event = {.subject = &subject,
                            .tool = "guest.launch",
                            .decision = CC_DECISION_ALLOW,
                            .effect = CC_EFFECT_WRITE,
                            .detail = cc_spec_shape(&guest->spec, shape)};
    return cc_audit_write(&fleet->broker->state, &event, NULL, err) &&
           cc_tether_start(guest, leased ? fleet->settings.lease_s : 0, err);
}

bool cc_guest_start(cc_fleet *fleet, json_t *order, const cc_subject *subject,
                    uint32_t boot_timeout_s, bool leased, cc_guest **out, cc_error *err) {
    CC_AUTO(cc_guest) *guest = NULL;
    if (!guest_new(fleet, subject, &guest, err) || !read_order(guest, order, err)) {
        return false;
    }
    guest->spec.boot_timeout_s = boot_timeout_s;
    if (!start_launcher(guest, leased, err) || !start_thread(guest, err)) {
        return false;
    }
    *out = CC_MOVE(guest);
    return true;
}

bool cc_guest_record(const cc_guest *guest, json_t **out, cc_error *err) {
    json_t *terms = NULL;
    return cc_terms_to_json(&guest->terms, &terms, err) &&
           cc_json_pack(out, err, "{s:i, s:o, s:o, s:s, s:s, s:s}", "version", RECORD_VERSION,
                        "terms", terms, "credential_sha256",
                        cc_json_hex(CC_BYTES_OF(guest->credential_sha256)), "job", guest->job.id,
                        "host_id", guest->job.host.id, "host", guest->job.host.name);
}

bool cc_guest_expect(cc_fleet *fleet, json_t *record, const cc_subject *subject, cc_guest **out,
                     cc_error *err) {
    if (cc_json_integer(record, "version") != RECORD_VERSION) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the guest's record is of another version");
    }
    CC_AUTO(cc_guest) *guest = NULL;
    if (!guest_new(fleet, subject, &guest, err) ||
        !cc_terms_from_json(&guest->terms, json_object_get(record, "terms"), err) ||
        !cc_hex_decode_exact(cc_json_text(record, "credential_sha256"), "the credential's digest",
                             sizeof guest->credential_sha256, guest->credential_sha256, err)) {
        return false;
    }
    guest->spec.tee = guest->terms.tee;
    if (cc_nomad_is_word(cc_json_text(record, "job")) &&
        cc_host_set(&guest->job.host, cc_json_text(record, "host_id"),
                    cc_json_text(record, "host"))) {
        CC_TEXT_COPY(guest->job.id, cc_json_text(record, "job"));
    }
    cc_tether_expect(guest);
    if (!start_thread(guest, err)) {
        return false;
    }
    *out = CC_MOVE(guest);
    return true;
}

cc_guest *cc_guest_retain(cc_guest *guest) {
    if (guest != NULL) {
        guest->references++;
    }
    return guest;
}

void cc_guest_release(cc_guest *guest) {
    if (guest == NULL || --guest->references > 0) {
        return;
    }
    cc_close(&guest->link);
    cc_openings_drop(&guest->openings);
    cc_terms_drop(&guest->terms);
    cc_buffer_drop(&guest->attestation);
    json_decref(guest->names);
    json_decref(guest->order);
    free(guest);
}

cc_guest_state cc_guest_state_now(cc_guest *guest) {
    lock(guest);
    cc_guest_state state = guest->state;
    unlock(guest);
    return state;
}

static bool await(cc_guest *guest, cc_guest_state state, int client, cc_error *err) {
    bool waiting = true;
    lock(guest);
    while (waiting && guest->state < state) {
        waiting = cc_wait_for_client(&guest->changed, &guest->lock, client, err);
    }
    unlock(guest);
    return waiting;
}

bool cc_guest_await_ready(cc_guest *guest, int client, cc_error *err) {
    return await(guest, CC_GUEST_READY, client, err) && cc_guest_check(guest, err);
}

bool cc_guest_await_gone(cc_guest *guest, int client, cc_error *err) {
    return await(guest, CC_GUEST_GONE, client, err);
}

static bool check_ready(cc_guest *guest, cc_error *err) {
    bool ready = cc_guest_state_now(guest) == CC_GUEST_READY;
    return cc_guest_check(guest, err) &&
           (ready || CC_FAIL(err, CC_ERR_CONFLICT, "the guest is not attested yet"));
}

bool cc_guest_open(cc_guest *guest, cc_service service, int *out, cc_error *err) {
    return check_ready(guest, err) &&
           (cc_openings_ask(&guest->openings, service, out, err) ||
            (cc_guest_check(guest, err) && CC_FAIL_CONTEXT(err, "cannot open a stream")));
}

void cc_guest_park(cc_guest *guest, int streams[CC_PARKED_STREAMS]) {
    cc_openings_park(&guest->openings, streams);
}

bool cc_guest_is_fresh(cc_guest *guest, const cc_trust_stamp *stamp) {
    cc_error ignored;
    return check_ready(guest, &ignored) && cc_deadline_left_ms(expiry(guest)) != 0 &&
           cc_bytes_equal(CC_BYTES_OF(guest->stamp.bytes), CC_BYTES_OF(stamp->bytes));
}

void cc_guest_renew(cc_guest *guest) {
    cc_error err;
    CC_AUTO(json_t) *names = NULL;
    CC_AUTO(cc_attestation) attestation = {0};
    CC_AUTO_CLOSE int stream = -1;
    cc_subject subject = subject_of(guest, &names);
    bool asked = cc_guest_open(guest, CC_SERVICE_ATTEST, &stream, &err);
    if (asked &&
        cc_launch_renew(guest->fleet->broker, &guest->terms, &subject, guest->exporter, stream,
                        &attestation, &err) &&
        keep_attestation(guest, &attestation, &err)) {
        return;
    }
    if (asked && err.code != CC_ERR_UNAVAILABLE && err.code != CC_ERR_TIMEOUT) {
        cc_error_prepend(&err, "the guest's evidence could not be renewed");
        cc_guest_end(guest, &err);
        return;
    }
    say(guest, "its evidence is not renewed yet", err.message);
    lock(guest);
    guest->renewal = cc_deadline_in(max_age_ms(guest) / 20);
    unlock(guest);
}

const cc_terms *cc_guest_terms(const cc_guest *guest) {
    return &guest->terms;
}

bool cc_guest_attestation(cc_guest *guest, json_t **out, cc_error *err) {
    if (!check_ready(guest, err)) {
        return false;
    }
    lock(guest);
    bool parsed = cc_json_parse(cc_buffer_bytes(&guest->attestation), "the attestation", out, err);
    unlock(guest);
    return parsed;
}
