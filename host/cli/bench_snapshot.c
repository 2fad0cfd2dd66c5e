/* The benchmarks of pause, resume and the snapshot store. */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "common/clock.h"
#include "host/cli/bench.h"
#include "host/cli/cli.h"

#define ROUNDS 3
#define MEMORY_MIB 1024 /* So that the floor's file stays in the page cache. */
#define FLOOR_PATH "/files?path=floor"
#define FLOOR_SIZE ((size_t)32 << 20)
#define SAMPLE_MS 20

/* dd keeps its block of 100 MiB for as long as nobody reads it. */
static const char hold_memory[] =
    "mkfifo full; (dd if=/dev/urandom bs=100M count=1 iflag=fullblock |"
    " (head -c 1 > full; sleep 86400)) > /dev/null 2>&1 & cat full > /dev/null";

/* A sandbox that can be paused, and so is not attached to this process. */
typedef struct {
    cc_session session;
    json_t *snapshots; /* The ids of those to delete, or NULL. */
} subject;

static void subject_drop(subject *self) {
    for (size_t i = 0; i < json_array_size(self->snapshots); i++) {
        cc_error err;
        if (!cc_client_call(self->session.client, "DELETE", "/templates/%s",
                            json_string_value(json_array_get(self->snapshots, i)), NULL, NULL,
                            &err)) {
            cc_say("cannot delete a snapshot: %s", err.message);
        }
    }
    json_decref(self->snapshots);
    if (self->session.client != NULL) {
        cc_session_kill(&self->session, self->session.client);
    }
    cc_session_drop(&self->session);
}

static bool run(const subject *self, const char *script, cc_error *err) {
    CC_AUTO(cc_buffer) output = {0};
    return cc_session_capture(&self->session, script, &output, NULL, err);
}

/* A `memory_mib` of 0 is the default. */
static bool open_subject(const cc_bench *bench, int memory_mib, bool pooled, subject *self,
                         cc_error *err) {
    CC_AUTO(json_t) *request = NULL;
    return cc_bench_request(bench, pooled, &request, err) &&
           (memory_mib == 0 ||
            json_object_update_missing_new(json_object_get(request, "cc"),
                                           json_pack("{s:i}", "memoryMB", memory_mib)) == 0 ||
            CC_FAIL_MEMORY(err)) &&
           cc_session_create(&self->session, request, err);
}

static bool timed_pause(const subject *self, int64_t *elapsed_ns, cc_error *err) {
    int64_t start_ns = cc_monotonic_ns();
    bool paused = cc_client_call(self->session.client, "POST", "/sandboxes/%s/pause",
                                 self->session.id, json_object(), NULL, err);
    *elapsed_ns = cc_monotonic_ns() - start_ns;
    return paused;
}

/* Until a command has run. *snapshot, unless NULL, gets the "cc" of the one that was restored. */
static bool timed_resume(const subject *self, int64_t *elapsed_ns, json_t **snapshot,
                         cc_error *err) {
    CC_AUTO(json_t) *handle = NULL;
    int64_t start_ns = cc_monotonic_ns();
    if (!cc_client_call(self->session.client, "POST", "/v2/sandboxes/%s/connect", self->session.id,
                        json_pack("{s:i}", "timeout", 3600), &handle, err) ||
        !run(self, "true", err)) {
        return false;
    }
    *elapsed_ns = cc_monotonic_ns() - start_ns;
    return snapshot == NULL || cc_json_unpack(handle, "the reply", err, "{s:{s:{s:O}}}", "cc",
                                              "snapshot", "cc", snapshot);
}

static bool give_zeros(void *left, uint8_t *room, size_t size, size_t *got, cc_error *err) {
    (void)err;
    *got = size < *(size_t *)left ? size : *(size_t *)left;
    *(size_t *)left -= *got;
    memset(room, 0, *got);
    return true;
}

static bool ignore(void *context, cc_bytes piece, cc_error *err) {
    (void)context;
    (void)piece;
    (void)err;
    return true;
}

/* The channel's time for FLOOR_SIZE bytes each way. It does not compress. */
static bool time_channel(const subject *self, int64_t *up_ns, int64_t *down_ns, cc_error *err) {
    size_t left = FLOOR_SIZE;
    const cc_http_request upload = {"POST",
                                    FLOOR_PATH,
                                    .type = "application/octet-stream",
                                    .source = give_zeros,
                                    .source_context = &left,
                                    .source_size = FLOOR_SIZE};
    const cc_http_request download = {.method = "GET", .path = FLOOR_PATH};
    int64_t start_ns = cc_monotonic_ns();
    bool ok = cc_client_send(self->session.client, &upload, ignore, NULL, err);
    *up_ns = cc_monotonic_ns() - start_ns;
    ok = ok && cc_client_send(self->session.client, &download, ignore, NULL, err);
    *down_ns = cc_monotonic_ns() - start_ns - *up_ns;
    return ok && run(self, "rm floor", err);
}

bool cc_bench_pause_resume(const cc_bench *bench, json_t **result, cc_error *err) {
    CC_AUTO(subject) self = {0};
    int64_t pauses[ROUNDS];
    int64_t resumes[ROUNDS];
    int64_t ups[ROUNDS];
    int64_t downs[ROUNDS];
    double bytes = 0;
    bool ok = open_subject(bench, MEMORY_MIB, true, &self, err) && run(&self, hold_memory, err);
    for (size_t i = 0; ok && i < ROUNDS; i++) {
        CC_AUTO(json_t) *snapshot = NULL;
        ok = cc_bench_await_pool(bench, err) && time_channel(&self, &ups[i], &downs[i], err) &&
             timed_pause(&self, &pauses[i], err) &&
             timed_resume(&self, &resumes[i], &snapshot, err);
        bytes = (double)cc_json_integer(snapshot, "sentBytes");
    }
    if (!ok || !cc_bench_await_pool(bench, err)) {
        return false;
    }
    double pause_ms = cc_bench_median_ms(pauses, ROUNDS);
    double resume_ms = cc_bench_median_ms(resumes, ROUNDS);
    double down_ms = cc_bench_median_ms(downs, ROUNDS) * bytes / FLOOR_SIZE;
    double up_ms = cc_bench_median_ms(ups, ROUNDS) * bytes / FLOOR_SIZE;
    json_t *summary = json_sprintf(
        "%.0f MB: pause %.0f ms, %.2f times the floor; resume %.0f ms, %.2f times the floor",
        bytes / 1e6, pause_ms, pause_ms / down_ms, resume_ms, resume_ms / up_ms);
    return cc_json_pack(result, err, "{s:f, s:f, s:f, s:f, s:f, s:f, s:f, s:o}", "ms",
                        pause_ms + resume_ms, "floor_ms", down_ms + up_ms, "pause_ms", pause_ms,
                        "pause_floor_ms", down_ms, "resume_ms", resume_ms, "resume_floor_ms", up_ms,
                        "mb", bytes / 1e6, "summary", summary);
}

bool cc_bench_idle_resume(const cc_bench *bench, json_t **result, cc_error *err) {
    CC_AUTO(subject) self = {0};
    int64_t ours[CC_BENCH_ROUNDS];
    int64_t floors[CC_BENCH_ROUNDS];
    bool ok = open_subject(bench, 0, true, &self, err) &&
              run(&self, "mkfifo input; sh -i <> input > /dev/null 2>&1 &", err);
    for (size_t i = 0; ok && i < CC_BENCH_ROUNDS; i++) {
        ok = timed_pause(&self, &ours[i], err) && cc_bench_await_pool(bench, err) &&
             cc_floor_boot(&bench->floor, &floors[i], err) &&
             timed_resume(&self, &ours[i], NULL, err);
    }
    return ok && cc_bench_await_pool(bench, err) &&
           cc_json_pack(result, err, "{s:f, s:f}", "ms", cc_bench_median_ms(ours, CC_BENCH_ROUNDS),
                        "floor_ms", cc_bench_median_ms(floors, CC_BENCH_ROUNDS));
}

typedef struct {
    const cc_bench *bench;
    atomic_bool stop;
    bool failed;
    cc_error cause;
    double peak_kib;
} watcher;

static void *watch_memory(void *argument) {
    watcher *self = argument;
    while (!self->stop && !self->failed) {
        double kib = 0;
        self->failed = !cc_bench_broker_kib(self->bench, &kib, &self->cause);
        self->peak_kib = kib > self->peak_kib ? kib : self->peak_kib;
        (void)poll(NULL, 0, SAMPLE_MS);
    }
    return NULL;
}

typedef struct {
    double sent_mb;
    double stored_mb;
    double broker_mb; /* At its greatest. */
} cost;

/* Runs a script, and saves the disk. */
static bool save_after(const cc_bench *bench, const subject *self, const char *script, cost *out,
                       cc_error *err) {
    watcher watch = {.bench = bench};
    pthread_t thread;
    if (!run(self, script, err) ||
        ((errno = pthread_create(&thread, NULL, watch_memory, &watch)) != 0 &&
         !CC_FAIL_ERRNO(err, "cannot start a thread"))) {
        return false;
    }
    CC_AUTO(json_t) *snapshot = NULL;
    bool ok = cc_client_call(bench->client, "POST", "/sandboxes/%s/snapshots", self->session.id,
                             json_pack("{s:b}", "memory", false), &snapshot, err);
    watch.stop = true;
    (void)pthread_join(thread, NULL);
    const json_t *cc = json_object_get(snapshot, "cc");
    *out = (cost){(double)cc_json_integer(cc, "sentBytes") / 1e6,
                  (double)cc_json_integer(cc, "storedBytes") / 1e6, watch.peak_kib * 1024 / 1e6};
    return ok &&
           (json_array_append(self->snapshots, json_object_get(snapshot, "snapshotID")) == 0 ||
            CC_FAIL_MEMORY(err)) &&
           (!watch.failed || CC_FAIL(err, watch.cause.code, "%s", watch.cause.message));
}

bool cc_bench_snapshot_size(const cc_bench *bench, json_t **result, cc_error *err) {
    static const char write_small[] = "dd if=/dev/urandom of=data bs=1M count=50 2>&1";
    static const char write_large[] = "dd if=/dev/urandom of=data bs=1M count=500 2>&1";
    static const char write_change[] = "for i in $(seq 16); do dd if=/dev/urandom of=data bs=64k"
                                       " count=1 seek=$((i * 487)) conv=notrunc 2>&1; done";
    CC_AUTO(subject) self = {.snapshots = json_array()};
    cost small;
    cost large;
    cost change;
    if (!open_subject(bench, 0, false, &self, err) ||
        !save_after(bench, &self, write_small, &small, err) ||
        !save_after(bench, &self, write_large, &large, err) ||
        !save_after(bench, &self, write_change, &change, err)) {
        return false;
    }
    json_t *summary =
        json_sprintf("after a 1 MiB change in 500 MiB, %.1f MB sent and %.1f stored; "
                     "the broker took %.1f MB to save 50 MiB and %.1f MB for 500",
                     change.sent_mb, change.stored_mb, small.broker_mb, large.broker_mb);
    return cc_json_pack(result, err, "{s:f, s:f, s:f, s:f, s:o}", "sent_mb", change.sent_mb,
                        "stored_mb", change.stored_mb, "broker_small_mb", small.broker_mb,
                        "broker_large_mb", large.broker_mb, "summary", summary);
}
