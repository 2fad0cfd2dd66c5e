#include "host/broker/sandbox/survey.h"

#include "common/json_match.h"
#include "common/text.h"
#include "host/broker/sandbox/record.h"

#define BATCH 128
#define CALLERS                                                                                    \
    "SELECT * FROM sandboxes WHERE tenant = $1 AND (creator = $2 OR $2 = '')"                      \
    " AND state <> 'ended' AND state IN ('running', 'paused') AND cause IS NULL"

static bool view_of(const cc_broker *broker, const json_t *row, cc_sandbox **out, cc_error *err) {
    const json_t *state = json_object_get(row, "state");
    const char *guest = cc_json_text(row, "guest");
    CC_AUTO(cc_sandbox) *view = NULL;
    CC_AUTO(json_t) *record = NULL;
    if (!cc_record_load(broker, row, &view, err) ||
        (guest[0] != '\0' &&
         !cc_json_parse(cc_bytes_of_text(guest), "the guest's record", &record, err))) {
        return false;
    }
    json_t *facts = json_object_get(record, "facts");
    if (facts != NULL && json_array_append(view->guests, facts) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    view->epoch = 0;
    view->state = cc_json_is(state, "running")  ? CC_SANDBOX_RUNNING
                  : cc_json_is(state, "paused") ? CC_SANDBOX_PAUSED
                                                : CC_SANDBOX_STARTING;
    *out = CC_MOVE(view);
    return true;
}

bool cc_survey_load(const cc_broker *broker, const char *id, cc_sandbox **out, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(
               broker->state.database,
               "SELECT * FROM sandboxes WHERE id = $1 AND cause IS NULL AND " CC_RECORD_LIVE,
               json_pack("[s]", id), &row, err) &&
           (row != NULL || CC_FAIL(err, CC_ERR_NOT_FOUND, CC_NOT_FOUND_TEXT)) &&
           view_of(broker, row, out, err);
}

bool cc_registry_view(const cc_broker *broker, const cc_caller *caller, const char *id,
                      cc_sandbox **out, cc_error *err) {
    if (cc_registry_find(broker, caller, id, out, err)) {
        return true;
    }
    cc_error ignored;
    CC_AUTO(cc_sandbox) *view = NULL;
    if (broker->cluster == NULL || !cc_survey_load(broker, id, &view, &ignored) ||
        view->state == CC_SANDBOX_STARTING ||
        !cc_caller_may_use(caller, view->tenant, view->user)) {
        return false;
    }
    *out = CC_MOVE(view);
    return true;
}

/* A row that does not open is left out, as its owner leaves it out. */
static void consider(const cc_broker *broker, const cc_caller *caller, const cc_survey *survey,
                     const json_t *row, cc_sandbox_list *list) {
    cc_error ignored;
    CC_AUTO(cc_sandbox) *view = NULL;
    if (view_of(broker, row, &view, &ignored) &&
        cc_caller_may_use(caller, view->tenant, view->user) &&
        survey->wants(survey->context, view)) {
        list->items[list->count++] = CC_MOVE(view);
    }
}

bool cc_survey_list(const cc_broker *broker, const cc_caller *caller, const cc_survey *survey,
                    cc_sandbox_list *list, cc_error *err) {
    const char *sql =
        survey->ascending
            ? CALLERS " AND (created_ms, id) > ($3, $4) ORDER BY created_ms, id LIMIT $5"
            : CALLERS " AND (created_ms, id) < ($3, $4) ORDER BY created_ms DESC, id DESC LIMIT $5";
    const char *user = cc_caller_may_use(caller, caller->tenant, "") ? "" : caller->user;
    json_int_t after_ms = survey->from_ms;
    char after_id[CC_SANDBOX_ID_SIZE];
    CC_TEXT_COPY(after_id, survey->ascending ? "" : "z"); /* Before, or after, every id. */
    list->items = calloc(survey->limit, sizeof(cc_sandbox *));
    if (list->items == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    for (size_t found = BATCH; found == BATCH && list->count < survey->limit;) {
        CC_AUTO(json_t) *rows = NULL;
        if (!cc_database_run(broker->state.database, sql,
                             json_pack("[ssIsi]", caller->tenant, user, after_ms, after_id, BATCH),
                             &rows, err)) {
            return false;
        }
        found = json_array_size(rows);
        for (size_t i = 0; i < found && list->count < survey->limit; i++) {
            const json_t *row = json_array_get(rows, i);
            consider(broker, caller, survey, row, list);
            after_ms = cc_json_integer(row, "created_ms");
            CC_TEXT_COPY(after_id, cc_json_text(row, "id"));
        }
    }
    return true;
}

bool cc_survey_end(const cc_broker *broker, const char *tenant, const char *user, const char *cause,
                   cc_error *err) {
    cc_caller creator = {.role = CC_ROLE_MEMBER};
    CC_TEXT_COPY(creator.tenant, tenant);
    CC_TEXT_COPY(creator.user, user);
    CC_AUTO(cc_sandbox_list) own = {0};
    if (!cc_registry_list(broker, &creator, &own, err)) {
        return false;
    }
    for (size_t i = 0; i < own.count; i++) {
        cc_sandbox_end(own.items[i], cause);
    }
    return broker->cluster == NULL ||
           cc_database_run(broker->state.database,
                           "UPDATE sandboxes SET cause = $3 WHERE tenant = $1 AND creator = $2"
                           " AND state <> 'ended' AND cause IS NULL",
                           json_pack("[sss]", tenant, user, cause), NULL, err);
}
