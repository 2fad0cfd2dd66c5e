#include "host/broker/sandbox/samples.h"

#include <math.h>

#include "host/broker/guest/control.h"
#include "host/broker/sandbox/internal.h"

typedef struct {
    time_t at;
    double cpu_percent;
    cc_guest_metrics guest;
} sample;

struct cc_samples {
    size_t taken;
    sample ring[CC_SAMPLES_MAX];
};

static const sample *latest(const struct cc_samples *samples) {
    return samples == NULL ? NULL : &samples->ring[(samples->taken - 1) % CC_SAMPLES_MAX];
}

/* Since the sample before, if that was of the same guest. */
static double cpu_percent(const sample *before, const cc_guest_metrics *now) {
    cc_guest_metrics then = {0};
    if (before != NULL && before->guest.uptime_us < now->uptime_us &&
        before->guest.cpu_us <= now->cpu_us) {
        then = before->guest;
    }
    double percent = 100.0 * ((double)now->cpu_us - (double)then.cpu_us) /
                     (((double)now->uptime_us - (double)then.uptime_us) * (double)now->cpus);
    return isnan(percent) || percent < 0 ? 0 : percent > 100 ? 100 : percent;
}

void cc_sandbox_sample(cc_sandbox *sandbox) {
    cc_sandbox_lock(sandbox);
    const sample *before = latest(sandbox->samples);
    bool wanted = !sandbox->sampling && sandbox->state == CC_SANDBOX_RUNNING &&
                  (before == NULL || before->at != time(NULL));
    sandbox->sampling |= wanted;
    cc_sandbox_unlock(sandbox);
    if (!wanted) {
        return;
    }
    cc_error ignored;
    cc_guest_metrics now;
    CC_AUTO_CLOSE int stream = -1;
    bool read = cc_sandbox_open(sandbox, CC_SERVICE_CONTROL, &stream, &ignored) &&
                cc_guest_read_metrics(stream, &now, &ignored);
    cc_sandbox_lock(sandbox);
    if (read && sandbox->samples == NULL) {
        sandbox->samples = calloc(1, sizeof *sandbox->samples);
    }
    if (read && sandbox->samples != NULL) {
        sample next = {time(NULL), cpu_percent(before, &now), now};
        sandbox->samples->ring[sandbox->samples->taken++ % CC_SAMPLES_MAX] = next;
    }
    sandbox->sampling = false;
    cc_sandbox_unlock(sandbox);
}

static json_t *describe(const sample *self) {
    char at[CC_TIME_SIZE];
    const cc_guest_metrics *guest = &self->guest;
    return json_pack("{s:s, s:I, s:I, s:f, s:I, s:I, s:I, s:I, s:I, s:{s:I, s:I}}", "timestamp",
                     cc_time_format(self->at, at), "timestampUnix", (json_int_t)self->at,
                     "cpuCount", (json_int_t)guest->cpus, "cpuUsedPct", self->cpu_percent,
                     "memUsed", (json_int_t)guest->memory_used, "memTotal",
                     (json_int_t)guest->memory_total, "memCache", (json_int_t)guest->memory_cache,
                     "diskUsed", (json_int_t)guest->disk_used, "diskTotal",
                     (json_int_t)guest->disk_total, "cc", "tasks", (json_int_t)guest->tasks,
                     "oomKills", (json_int_t)guest->oom_kills);
}

bool cc_sandbox_samples(cc_sandbox *sandbox, int64_t start_s, int64_t end_s, json_t **out,
                        cc_error *err) {
    CC_AUTO(json_t) *list = json_array();
    bool whole = list != NULL;
    cc_sandbox_lock(sandbox);
    size_t taken = sandbox->samples == NULL ? 0 : sandbox->samples->taken;
    for (size_t i = taken > CC_SAMPLES_MAX ? taken - CC_SAMPLES_MAX : 0; whole && i < taken; i++) {
        const sample *self = &sandbox->samples->ring[i % CC_SAMPLES_MAX];
        whole = self->at < start_s || self->at > end_s ||
                json_array_append_new(list, describe(self)) == 0;
    }
    cc_sandbox_unlock(sandbox);
    *out = whole ? CC_MOVE(list) : NULL;
    return whole || CC_FAIL_MEMORY(err);
}
