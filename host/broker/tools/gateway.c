#include "host/broker/tools/gateway.h"

#include <string.h>

#include "host/broker/tools/store.h"

#define SECTION "the configuration's \"tools\""
#define SWEEP_MS 200
#define REGISTRATIONS_MS 2000

typedef struct cc_session_entry {
    LIST_ENTRY(cc_session_entry) link;
    cc_sandbox *sandbox;
    cc_upstream *upstream;
    int64_t made_ns;
} entry;

static void lock(cc_tools *tools) {
    (void)pthread_mutex_lock(&tools->lock);
}

static void unlock(cc_tools *tools) {
    (void)pthread_mutex_unlock(&tools->lock);
}

static void free_entry(void *argument) {
    entry *it = argument;
    cc_upstream_release(it->upstream);
    cc_sandbox_release(it->sandbox);
    free(it);
}

/* `ids` is NULL, or has the servers that were registered at `read_ns`. */
static bool is_over(const cc_tools *tools, entry *it, const json_t *ids, int64_t read_ns) {
    return tools->stopping || cc_sandbox_state_now(it->sandbox) != CC_SANDBOX_RUNNING ||
           cc_upstream_is_broken(it->upstream) ||
           (ids != NULL && it->made_ns < read_ns &&
            json_object_get(ids, cc_upstream_server(it->upstream)->id) == NULL);
}

/* Each ends in a thread of its own, so that a slow server keeps no other's sandbox alive. */
static void sweep(cc_tools *tools, const json_t *ids, int64_t read_ns) {
    struct cc_sessions over = LIST_HEAD_INITIALIZER(over);
    lock(tools);
    for (entry *it = LIST_FIRST(&tools->sessions), *next = NULL; it != NULL; it = next) {
        next = LIST_NEXT(it, link);
        if (is_over(tools, it, ids, read_ns)) {
            LIST_REMOVE(it, link);
            LIST_INSERT_HEAD(&over, it, link);
        }
    }
    unlock(tools);
    for (entry *it = LIST_FIRST(&over), *next = NULL; it != NULL; it = next) {
        cc_error ignored;
        next = LIST_NEXT(it, link);
        if (!cc_workers_start(&tools->workers, free_entry, it, &ignored)) {
            free_entry(it);
        }
    }
}

/* Sleeps until a sweep is due, and says whether it is the last. */
static bool await_sweep(cc_tools *tools) {
    cc_error ignored;
    lock(tools);
    while (!tools->stopping && LIST_EMPTY(&tools->sessions)) {
        (void)pthread_cond_wait(&tools->changed, &tools->lock);
    }
    for (cc_deadline due = cc_deadline_in(SWEEP_MS);
         tools->stopping ? !LIST_EMPTY(&tools->flights) : cc_deadline_left_ms(due) > 0;) {
        (void)!cc_wait_for_client(&tools->changed, &tools->lock, -1, &ignored);
    }
    bool last = tools->stopping;
    unlock(tools);
    return last;
}

/* Another broker may have removed a server, so the database is asked. */
static void keep(void *argument) {
    cc_tools *tools = argument;
    cc_deadline due = cc_deadline_in(REGISTRATIONS_MS);
    for (bool last = false; !last;) {
        CC_AUTO(json_t) *ids = NULL;
        cc_error ignored;
        last = await_sweep(tools);
        int64_t read_ns = cc_monotonic_ns();
        if (!last && cc_deadline_left_ms(due) == 0) {
            (void)!cc_tool_servers_ids(tools->broker->state.database, &ids, &ignored);
            due = cc_deadline_in(REGISTRATIONS_MS);
        }
        sweep(tools, ids, read_ns);
    }
}

static bool read_settings(cc_tools *tools, json_t *settings, cc_error *err) {
    json_t *known = NULL;
    uint32_t pause_s = 30;
    tools->recheck_s = 60;
    tools->calls_per_minute = 6000;
    tools->breakers.threshold = 5;
    bool read =
        cc_json_unpack(settings, SECTION, err, "{s?o, s?o, s?o, s?o !}", "recheck_seconds", &known,
                       "calls_per_minute", &known, "breaker_failures", &known, "breaker_seconds",
                       &known) &&
        ((cc_spec_read_number(settings, "recheck_seconds", 0, 86400, &tools->recheck_s, err) &&
          cc_spec_read_number(settings, "calls_per_minute", 1, INT32_MAX, &tools->calls_per_minute,
                              err) &&
          cc_spec_read_number(settings, "breaker_failures", 1, INT32_MAX,
                              &tools->breakers.threshold, err) &&
          cc_spec_read_number(settings, "breaker_seconds", 1, 86400, &pause_s, err)) ||
         CC_FAIL_CONTEXT(err, SECTION));
    tools->breakers.pause_ms = (int64_t)pause_s * 1000;
    return read;
}

CC_DEFINE_DROP(cc_tools, cc_tools_free)

bool cc_tools_new(const cc_broker *broker, cc_tools **out, cc_error *err) {
    CC_AUTO(cc_tools) *tools = calloc(1, sizeof *tools);
    if (tools == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    tools->broker = broker;
    tools->workers = (cc_workers)CC_WORKERS_NONE;
    (void)pthread_mutex_init(&tools->rule_rates.lock, NULL);
    (void)pthread_mutex_init(&tools->sandbox_rates.lock, NULL);
    (void)pthread_mutex_init(&tools->breakers.lock, NULL);
    (void)pthread_mutex_init(&tools->lock, NULL);
    (void)pthread_cond_init(&tools->changed, NULL);
    json_t *settings = cc_config_section(&broker->config, "tools");
    if (!read_settings(tools, settings, err) ||
        !cc_workers_start(&tools->workers, keep, tools, err)) {
        return false;
    }
    *out = CC_MOVE(tools);
    return true;
}

void cc_tools_stop(cc_tools *tools) {
    lock(tools);
    tools->stopping = true;
    (void)pthread_cond_broadcast(&tools->changed);
    unlock(tools);
    cc_workers_wait(&tools->workers);
}

void cc_tools_free(cc_tools *tools) {
    if (tools != NULL) {
        cc_tools_stop(tools);
        cc_breakers_drop(&tools->breakers);
        free(tools);
    }
}

bool cc_flight_begin(cc_flight *flight, cc_tools *tools, cc_error *err) {
    unsigned wait_s = cc_rates_spend(&tools->sandbox_rates, cc_sandbox_id(flight->sandbox),
                                     tools->calls_per_minute, cc_monotonic_ns());
    if (wait_s > 0) {
        return CC_FAIL(err, CC_ERR_LIMIT,
                       "a sandbox makes at most %u calls a minute: try again in %u s",
                       tools->calls_per_minute, wait_s);
    }
    lock(tools);
    size_t count = 0;
    const cc_flight *other = NULL;
    LIST_FOREACH(other, &tools->flights, link) {
        count += other->sandbox == flight->sandbox;
    }
    bool stopping = tools->stopping;
    if (!stopping && count < CC_FLIGHTS_MAX) {
        flight->tools = tools;
        LIST_INSERT_HEAD(&tools->flights, flight, link);
    }
    unlock(tools);
    return flight->tools != NULL ||
           (stopping ? CC_FAIL(err, CC_ERR_UNAVAILABLE, "the broker is stopping")
                     : CC_FAIL(err, CC_ERR_LIMIT, "a sandbox makes at most %d calls at once",
                               CC_FLIGHTS_MAX));
}

void cc_flight_drop(cc_flight *flight) {
    cc_tools *tools = CC_MOVE(flight->tools);
    if (tools != NULL) {
        lock(tools);
        LIST_REMOVE(flight, link);
        unlock(tools);
    }
}

void cc_flights_cancel(cc_tools *tools, const cc_flight *like) {
    lock(tools);
    cc_flight *flight = NULL;
    LIST_FOREACH(flight, &tools->flights, link) {
        if (flight->sandbox == like->sandbox && strcmp(flight->session, like->session) == 0 &&
            json_equal(flight->id, like->id)) {
            flight->cancelled = true;
        }
    }
    unlock(tools);
}

/* With the lock held. */
static cc_upstream *find(const cc_tools *tools, const cc_sandbox *sandbox,
                         const cc_tool_server *server) {
    const entry *it = NULL;
    LIST_FOREACH(it, &tools->sessions, link) {
        if (it->sandbox == sandbox &&
            strcmp(cc_upstream_server(it->upstream)->id, server->id) == 0 &&
            !cc_upstream_is_broken(it->upstream)) {
            return it->upstream;
        }
    }
    return NULL;
}

static bool add(cc_tools *tools, cc_sandbox *sandbox, const cc_tool_server *server,
                cc_upstream **out, cc_error *err) {
    CC_AUTO_FREE entry *it = calloc(1, sizeof *it);
    if (it == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!cc_upstream_new(server, tools->recheck_s, &it->upstream, err)) {
        return false;
    }
    it->sandbox = cc_sandbox_retain(sandbox);
    it->made_ns = cc_monotonic_ns();
    LIST_INSERT_HEAD(&tools->sessions, it, link);
    (void)pthread_cond_broadcast(&tools->changed);
    *out = CC_MOVE(it)->upstream;
    return true;
}

bool cc_tools_upstream(cc_tools *tools, cc_sandbox *sandbox, const cc_tool_server *server,
                       cc_upstream **out, cc_error *err) {
    lock(tools);
    cc_upstream *upstream = find(tools, sandbox, server);
    bool found = upstream != NULL || add(tools, sandbox, server, &upstream, err);
    if (found) {
        *out = cc_upstream_retain(upstream);
    }
    unlock(tools);
    return found;
}

bool cc_tools_differs(cc_tools *tools, const cc_sandbox *sandbox, const cc_tool_server *server,
                      const char *tool, const char *digest) {
    lock(tools);
    cc_upstream *upstream = find(tools, sandbox, server);
    bool differs = upstream != NULL && cc_upstream_differs(upstream, tool, digest);
    unlock(tools);
    return differs;
}
