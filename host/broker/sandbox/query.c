#include "host/broker/sandbox/query.h"

#include <ctype.h>

#include "common/clock.h"
#include "host/broker/http/url.h"
#include "host/broker/sandbox/survey.h"

#define PLACE_DIGITS 16

static bool read_states(cc_query *query, const char *text, cc_error *err) {
    query->running = query->paused = text == NULL;
    CC_AUTO_FREE char *copy = text == NULL ? NULL : strdup(text);
    for (char *rest = copy, *name; (name = strsep(&rest, ",")) != NULL;) {
        bool running = strcmp(name, "running") == 0;
        if (!running && strcmp(name, "paused") != 0) {
            return CC_FAIL(err, CC_ERR_USAGE, "state is running, paused, or both with a comma");
        }
        query->running |= running;
        query->paused |= !running;
    }
    return query->running || query->paused || CC_FAIL_MEMORY(err);
}

/* E2B's SDKs encode each name and value, then the pairs as a form, then the whole as a field. */
static bool decode_twice(const char *text, cc_buffer *out, cc_error *err) {
    CC_AUTO(cc_buffer) once = {0};
    return cc_url_decode(cc_bytes_of_text(text), true, &once, err) &&
           cc_url_decode(cc_buffer_bytes(&once), false, out, err);
}

static bool read_metadata(cc_query *query, const char *text, cc_error *err) {
    query->metadata = json_object();
    CC_AUTO_FREE char *copy = strdup(text == NULL ? "" : text);
    if (copy == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    for (char *rest = copy[0] == '\0' ? NULL : copy, *pair; (pair = strsep(&rest, "&")) != NULL;) {
        CC_AUTO(cc_buffer) name = {0};
        CC_AUTO(cc_buffer) value = {0};
        const char *before = strsep(&pair, "=");
        if (pair == NULL || !decode_twice(before, &name, err) || !decode_twice(pair, &value, err) ||
            json_object_size(query->metadata) == CC_SPEC_METADATA_MAX ||
            json_object_set_new(query->metadata, cc_buffer_text(&name),
                                json_string(cc_buffer_text(&value))) != 0) {
            return CC_FAIL(err, CC_ERR_USAGE,
                           "metadata is at most %d NAME=VALUE pairs, percent-encoded, joined by &",
                           CC_SPEC_METADATA_MAX);
        }
    }
    return true;
}

static bool read_time(const char *text, int64_t *unix_ms, cc_error *err) {
    time_t seconds = 0;
    if (!cc_time_parse(text, "startedAfter", &seconds, err)) {
        return false;
    }
    *unix_ms = (int64_t)seconds * 1000;
    const char *digit = strchr(text, '.');
    for (int worth = 100; digit != NULL && worth > 0 && isdigit((unsigned char)*++digit);
         worth /= 10) {
        *unix_ms += (int64_t)(*digit - '0') * worth;
    }
    return true;
}

bool cc_query_parse(cc_query *query, const cc_query_text *text, cc_error *err) {
    query->image = text->image;
    query->after = text->after;
    query->ascending = text->order != NULL && strcmp(text->order, "asc") == 0;
    if (text->order != NULL && !query->ascending && strcmp(text->order, "desc") != 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "order is asc or desc");
    }
    return read_states(query, text->state, err) && read_metadata(query, text->metadata, err) &&
           (text->started_after == NULL ||
            read_time(text->started_after, &query->started_after_ms, err));
}

void cc_query_drop(cc_query *query) {
    json_decref(CC_MOVE(query->metadata));
}

/* Its place in the order, as text. So a page's token stays good when its sandbox is gone. */
static char *place_of(const cc_sandbox *sandbox, char out[CC_QUERY_TOKEN_SIZE]) {
    (void)snprintf(out, CC_QUERY_TOKEN_SIZE, "%0*lld%s", PLACE_DIGITS,
                   (long long)cc_sandbox_started_ms(sandbox), cc_sandbox_id(sandbox));
    return out;
}

static int compare(const void *left, const void *right) {
    char places[2][CC_QUERY_TOKEN_SIZE];
    return strcmp(place_of(*(cc_sandbox *const *)left, places[0]),
                  place_of(*(cc_sandbox *const *)right, places[1]));
}

static bool matches(const void *context, cc_sandbox *sandbox) {
    const cc_query *query = context;
    const cc_spec *spec = cc_sandbox_spec(sandbox);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (query->metadata, name, value) {
        if (!json_equal(value, json_object_get(spec->metadata, name))) {
            return false;
        }
    }
    char place[CC_QUERY_TOKEN_SIZE];
    int side = strcmp(place_of(sandbox, place), query->after);
    return (query->after[0] == '\0' || (query->ascending ? side > 0 : side < 0)) &&
           (cc_sandbox_state_now(sandbox) == CC_SANDBOX_PAUSED ? query->paused : query->running) &&
           (query->image == NULL || strcmp(query->image, spec->image) == 0) &&
           cc_sandbox_started_ms(sandbox) >= query->started_after_ms;
}

bool cc_query_gather(const cc_query *query, const cc_broker *broker, const cc_caller *caller,
                     size_t limit, cc_sandbox_list *list, cc_error *err) {
    if (broker->cluster == NULL) {
        return cc_registry_list(broker, caller, list, err);
    }
    char digits[PLACE_DIGITS + 1];
    (void)snprintf(digits, sizeof digits, "%.*s", PLACE_DIGITS, query->after);
    int64_t first_ms = query->ascending ? 0 : INT64_MAX;
    cc_survey survey = {.ascending = query->ascending,
                        .from_ms = digits[0] == '\0' ? first_ms : strtoll(digits, NULL, 10),
                        .wants = matches,
                        .context = query,
                        .limit = limit + 1};
    return cc_survey_list(broker, caller, &survey, list, err);
}

bool cc_query_run(const cc_query *query, cc_sandbox_list *list, size_t limit, json_t **out,
                  char next[CC_QUERY_TOKEN_SIZE], cc_error *err) {
    qsort(list->items, list->count, sizeof(cc_sandbox *), compare);
    CC_AUTO(json_t) *page = json_array();
    const cc_sandbox *last = NULL;
    next[0] = '\0';
    for (size_t i = 0; i < list->count && next[0] == '\0'; i++) {
        cc_sandbox *sandbox = list->items[query->ascending ? i : list->count - 1 - i];
        json_t *info = NULL;
        if (!matches(query, sandbox)) {
            continue;
        }
        if (last != NULL && json_array_size(page) >= limit) {
            (void)place_of(last, next);
        } else if (!cc_sandbox_info(sandbox, &info, err) ||
                   (json_array_append_new(page, info) != 0 && !CC_FAIL_MEMORY(err))) {
            return false;
        }
        last = sandbox;
    }
    *out = CC_MOVE(page);
    return true;
}
