/* cc-load: how many attested channels one broker holds, and at what cost (docs/sizing.md). */
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "common/text.h"
#include "host/broker/sandbox/registry.h"
#include "host/load/floor.h"
#include "host/load/host.h"
#include "host/load/phase.h"

#define LEVELS_MAX 8
#define CLIENTS_MAX 256
#define REQUESTS_MAX 1000000
#define HOLD_MAX_SECONDS 3600
#define DESCRIPTORS_A_GUEST 3
#define DESCRIPTORS_SPARE 256

static const char help[] =
    "Usage: cc-load [OPTION]... [-- BROKER-OPTION...]\n"
    "Starts a broker in a temporary home, and fills it with sandboxes whose guests are threads of\n"
    "this program. They make the real handshake, with simulated SNP evidence. No VM runs.\n"
    "\n"
    "  --channels N    measure with N sandboxes; give it for each level (default: 500, 5000)\n"
    "  --clients N     requests at once (default: 4)\n"
    "  --requests N    of each kind, at each level; at least one a sandbox (default: 5000)\n"
    "  --hold SECONDS  to leave them idle at each level (default: 15)\n"
    "  --config FILE   the broker's config.json. A database that it names must be a new one\n"
    "  --json\n"
    "\n"
    "Example: cc-load --channels 500 --channels 5000 --json\n";

typedef struct {
    uint64_t levels[LEVELS_MAX];
    size_t level_count;
    uint64_t clients;
    uint64_t requests;
    uint64_t hold_seconds;
    const char *config;
    bool json;
    const char *instead; /* The help or the version, to print instead of running. */
} arguments;

typedef struct {
    const arguments *given;
    const cc_load_broker *broker;
    const cc_load_host *host;
    cc_load_sandbox *sandboxes;
    size_t count;
    cc_load_usage empty; /* With the first sandbox, which fills the caches and is not counted. */
} load;

static bool add_level(arguments *given, const char *text, cc_error *err) {
    size_t count = given->level_count++;
    return count < LEVELS_MAX
               ? cc_number_parse(text, "--channels", count == 0 ? 2 : given->levels[count - 1] + 1,
                                 CC_SANDBOXES_MAX, &given->levels[count], err)
               : CC_FAIL(err, CC_ERR_USAGE, "give --channels at most %d times", LEVELS_MAX);
}

static bool take_option(arguments *given, int option, cc_error *err) {
    given->json |= option == 'j';
    switch (option) {
    case 'n':
        return add_level(given, optarg, err);
    case 'c':
        return cc_number_parse(optarg, "--clients", 1, CLIENTS_MAX, &given->clients, err);
    case 'r':
        return cc_number_parse(optarg, "--requests", 1, REQUESTS_MAX, &given->requests, err);
    case 'w':
        return cc_number_parse(optarg, "--hold", 1, HOLD_MAX_SECONDS, &given->hold_seconds, err);
    case 'h':
    case 'V':
        given->instead = option == 'h' ? help : "cc-load " CC_VERSION "\n";
        return true;
    case 'f':
        given->config = optarg;
        return true;
    default:
        return option != '?' || CC_FAIL(err, CC_ERR_USAGE, "see --help");
    }
}

static bool read_arguments(int argc, char **argv, arguments *given, cc_error *err) {
    static const struct option known[] = {
        {"channels", required_argument, NULL, 'n'},
        {"clients", required_argument, NULL, 'c'},
        {"requests", required_argument, NULL, 'r'},
        {"hold", required_argument, NULL, 'w'},
        {"config", required_argument, NULL, 'f'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    *given = (arguments){.levels = {500, 5000}, .clients = 4, .requests = 5000, .hold_seconds = 15};
    for (int option; (option = getopt_long(argc, argv, "+h", known, NULL)) != -1;) {
        if (!take_option(given, option, err)) {
            return false;
        }
    }
    given->level_count = given->level_count == 0 ? 2 : given->level_count;
    return true;
}

static bool prepare_process(uint64_t guests, cc_error *err) {
    struct rlimit files = {0};
    (void)getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    uint64_t needed = guests * DESCRIPTORS_A_GUEST + DESCRIPTORS_SPARE;
    if (files.rlim_max < needed) {
        return CC_FAIL(err, CC_ERR_LIMIT, "this needs %zu descriptors, and `ulimit -Hn` is %zu",
                       (size_t)needed, (size_t)files.rlim_max);
    }
    return (setrlimit(RLIMIT_NOFILE, &files) == 0 && signal(SIGPIPE, SIG_IGN) != SIG_ERR &&
            curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK) ||
           CC_FAIL_ERRNO(err, "cannot set up");
}

static bool grow(load *self, size_t count, json_t **out, cc_error *err) {
    size_t more = count - self->count;
    cc_load_phase phase = {self->broker,   self->given->clients,
                           cc_load_create, self->sandboxes + self->count,
                           more,           more};
    self->count = count;
    return cc_load_phase_run(&phase, out, err);
}

static bool exercise(const load *self, cc_load_action *action, json_t **out, cc_error *err) {
    size_t turns = self->given->requests > self->count ? self->given->requests : self->count;
    cc_load_phase phase = {self->broker,    self->given->clients, action,
                           self->sandboxes, self->count,          turns};
    return cc_load_phase_run(&phase, out, err);
}

static bool hold(const load *self, json_t **out, cc_error *err) {
    cc_load_usage before;
    cc_load_usage now;
    if (!cc_load_broker_usage(self->broker, &before, err)) {
        return false;
    }
    (void)poll(NULL, 0, (int)self->given->hold_seconds * 1000);
    if (!cc_load_broker_usage(self->broker, &now, err)) {
        return false;
    }
    double more = (double)self->count - 1;
    return cc_json_pack(out, err, "{s:f, s:f, s:f, s:I, s:o}", "kib_per_channel",
                        (now.resident_kib - self->empty.resident_kib) / more, "resident_mib",
                        now.resident_kib / 1024, "broker_cores",
                        (now.cpu_seconds - before.cpu_seconds) / (double)self->given->hold_seconds,
                        "threads", (json_int_t)now.threads, "descriptors",
                        now.descriptors > 0 ? json_integer((json_int_t)now.descriptors)
                                            : json_null());
}

static bool measure_level(load *self, size_t count, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *attest = NULL;
    CC_AUTO(json_t) *call = NULL;
    CC_AUTO(json_t) *command = NULL;
    CC_AUTO(json_t) *idle = NULL;
    if (!grow(self, count, &attest, err) || !exercise(self, cc_load_call, &call, err) ||
        !exercise(self, cc_load_command, &command, err) || !hold(self, &idle, err)) {
        return CC_FAIL_CONTEXT(err, "with %zu guests", cc_load_host_guests(self->host));
    }
    size_t held = cc_load_host_guests(self->host);
    return (held == count ||
            CC_FAIL(err, CC_ERR_UNAVAILABLE, "%zu channels of %zu are open", held, count)) &&
           cc_json_pack(out, err, "{s:I, s:O, s:O, s:O, s:O}", "channels", (json_int_t)held,
                        "attest", attest, "call", call, "command", command, "idle", idle);
}

static double figure(const json_t *level, const char *phase, const char *name) {
    return json_number_value(json_object_get(json_object_get(level, phase), name));
}

static void print_level(const json_t *level, double floor_ms) {
    static const char *const phases[] = {"attest", "call", "command"};
    (void)printf("%zu channels (simulated TEE, no VMs): %.0f KiB each, and %.2f cores when idle\n",
                 (size_t)cc_json_integer(level, "channels"),
                 figure(level, "idle", "kib_per_channel"), figure(level, "idle", "broker_cores"));
    for (size_t i = 0; i < CC_COUNT(phases); i++) {
        (void)printf(
            "  %-8s%6.0f a second, p50 %.1f ms, p99 %.1f ms, %.2f ms of the broker's CPU\n",
            phases[i], figure(level, phases[i], "per_second"), figure(level, phases[i], "p50_ms"),
            figure(level, phases[i], "p99_ms"), figure(level, phases[i], "broker_cpu_ms"));
    }
    (void)printf("  floor   %6.0f a second on one core, %.2f ms of signatures\n", 1e3 / floor_ms,
                 floor_ms);
    (void)fflush(stdout);
}

static bool measure(load *self, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *first = NULL;
    CC_AUTO(json_t) *levels = json_array();
    double floor_ms = 0;
    if (!cc_load_floor(&floor_ms, err) || !grow(self, 1, &first, err) ||
        !cc_load_broker_usage(self->broker, &self->empty, err)) {
        return false;
    }
    for (size_t i = 0; i < self->given->level_count; i++) {
        CC_AUTO(json_t) *level = NULL;
        if (!measure_level(self, self->given->levels[i], &level, err) ||
            (json_array_append(levels, level) != 0 && !CC_FAIL_MEMORY(err))) {
            return false;
        }
        if (!self->given->json) {
            print_level(level, floor_ms);
        }
    }
    return cc_json_pack(out, err, "{s:b, s:I, s:{s:f, s:f}, s:O}", "simulated", true, "clients",
                        (json_int_t)self->given->clients, "floor", "cpu_ms", floor_ms, "per_second",
                        1e3 / floor_ms, "levels", levels);
}

static bool run(const arguments *given, char **options, size_t count, cc_error *err) {
    size_t most = given->levels[given->level_count - 1];
    CC_AUTO_FREE cc_load_sandbox *sandboxes = calloc(most, sizeof *sandboxes);
    CC_AUTO(json_t) *result = NULL;
    CC_AUTO(cc_load_host) *host = NULL; /* It is freed once the broker is gone. */
    CC_AUTO(cc_load_broker) broker = {0};
    if ((sandboxes == NULL && !CC_FAIL_MEMORY(err)) || !prepare_process(most, err) ||
        !cc_load_broker_prepare(&broker, given->config, err) ||
        !cc_load_broker_start(&broker, options, count, err) ||
        !cc_load_host_start(broker.host.text, &host, err) ||
        !measure(&(load){.given = given, .broker = &broker, .host = host, .sandboxes = sandboxes},
                 &result, err) ||
        !cc_load_broker_stop(&broker, err)) {
        return false;
    }
    return !given->json ||
           (json_dumpf(result, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(4)) == 0 &&
            puts("") >= 0) ||
           CC_FAIL_ERRNO(err, "cannot write the result");
}

int main(int argc, char **argv) {
    arguments given;
    cc_error err;
    if (read_arguments(argc, argv, &given, &err) &&
        (given.instead != NULL ? fputs(given.instead, stdout) >= 0
                               : run(&given, argv + optind, (size_t)(argc - optind), &err))) {
        return 0;
    }
    (void)fprintf(stderr, "cc-load: %s\n", err.message);
    return err.code == CC_ERR_USAGE ? 2 : 1;
}
