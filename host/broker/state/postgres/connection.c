#include "host/broker/state/postgres/connection.h"

#include <libpq-fe.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"
#include "common/io.h"
#include "common/text_trim.h"
#include "host/broker/state/sql.h"

#define KEYWORDS_MAX 64
#define PASSWORD_MAX 4096
#define PREPARED_MAX 1024
#define PREPARED_TEXT_MAX 2048 /* Longer ones are a copy's, and seldom the same twice. */
#define NAME_SIZE 16
#define NUMBER_SIZE 24
#define GRACE_MS 2000 /* For the server to report its own time-out. */

/* From the catalog pg_type, where they are fixed. */
enum {
    BOOL = 16,
    INT8 = 20,
    INT2 = 21,
    INT4 = 23,
    TEXT = 25,
    NUMERIC = 1700
};

/* A statement on its way. */
typedef struct {
    cc_buffer text;
    char name[NAME_SIZE];
    bool is_new;
} sent_statement;

void cc_postgres_disconnect(cc_postgres_connection *connection) {
    PQfinish(connection->server);
    json_decref(connection->prepared);
    *connection = (cc_postgres_connection){0};
}

static bool fail_lost(const cc_postgres_connection *connection, cc_error *err) {
    const char *message = PQerrorMessage(connection->server);
    return CC_FAIL(err, CC_ERR_UNAVAILABLE, "PostgreSQL: %.*s", (int)strcspn(message, "\n"),
                   message);
}

/* Not the error's detail, which quotes the row. */
static bool fail_result(const cc_postgres_connection *connection, const PGresult *result,
                        cc_error *err) {
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
    if (state == NULL || severity == NULL) {
        return fail_lost(connection, err);
    }
    cc_code code = strcmp(severity, "ERROR") != 0 ? CC_ERR_UNAVAILABLE /* The session ends. */
                   : strncmp(state, "23", 2) == 0 ? CC_ERR_CONFLICT
                   : strcmp(state, "57014") == 0  ? CC_ERR_TIMEOUT
                                                  : CC_ERR_SYSTEM;
    return CC_FAIL(err, code, "PostgreSQL: %s",
                   PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
}

static bool send_text(cc_postgres_connection *connection, const json_t *parameters, size_t count,
                      const sent_statement *sent, cc_error *err) {
    CC_AUTO_FREE Oid *types = calloc(count + 1, sizeof *types);
    CC_AUTO_FREE const char **values = calloc(count + 1, sizeof *values);
    CC_AUTO_FREE char(*numbers)[NUMBER_SIZE] = calloc(count + 1, sizeof *numbers);
    if (types == NULL || values == NULL || numbers == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_array_get(parameters, i);
        types[i] = json_is_integer(value) || json_is_boolean(value) ? INT8 : TEXT;
        (void)snprintf(numbers[i], NUMBER_SIZE, "%" JSON_INTEGER_FORMAT,
                       json_is_true(value) ? 1 : json_integer_value(value));
        values[i] = types[i] == INT8 ? numbers[i] : json_string_value(value);
    }
    return ((!sent->is_new || PQsendPrepare(connection->server, sent->name,
                                            cc_buffer_text(&sent->text), (int)count, types) == 1) &&
            PQsendQueryPrepared(connection->server, sent->name, (int)count, values, NULL, NULL,
                                0) == 1) ||
           fail_lost(connection, err);
}

/* The server fixes the parameters' types when it prepares, so a comment makes them part of the
 * text by which a statement is known. */
static bool translate(const cc_postgres_statement *statement, cc_buffer *text, size_t *count,
                      cc_error *err) {
    bool done = cc_sql_for_postgres(statement->sql, statement->parameters, text, count, err) &&
                cc_buffer_printf(text, err, " -- ");
    for (size_t i = 0; done && i < *count; i++) {
        const json_t *value = json_array_get(statement->parameters, i);
        char kind = json_is_integer(value) || json_is_boolean(value) ? 'i' : 't';
        done = cc_buffer_append(text, CC_BYTES_OF(kind), err);
    }
    return done;
}

static void choose_name(cc_postgres_connection *connection, sent_statement *sent) {
    const char *known = cc_json_text(connection->prepared, cc_buffer_text(&sent->text));
    sent->is_new = known[0] == '\0';
    if (!sent->is_new) {
        (void)snprintf(sent->name, NAME_SIZE, "%s", known);
    } else if (json_object_size(connection->prepared) < PREPARED_MAX &&
               sent->text.len <= PREPARED_TEXT_MAX) {
        (void)snprintf(sent->name, NAME_SIZE, "s%u", connection->serial++);
    } /* Otherwise it has no name, and lasts until the next. */
}

static bool await(cc_postgres_connection *connection, short events, cc_deadline deadline,
                  cc_error *err) {
    if (!cc_io_wait(PQsocket(connection->server), events, deadline, err)) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "PostgreSQL did not answer in time");
    }
    return PQconsumeInput(connection->server) == 1 || fail_lost(connection, err);
}

static bool flush(cc_postgres_connection *connection, cc_deadline deadline, cc_error *err) {
    int status = PQpipelineSync(connection->server) == 1 ? PQflush(connection->server) : -1;
    for (; status == 1; status = PQflush(connection->server)) {
        if (!await(connection, POLLIN | POLLOUT, deadline, err)) {
            return false;
        }
    }
    return status == 0 || fail_lost(connection, err);
}

CC_DEFINE_DROP(PGresult, PQclear)

/* Skips the NULL with which libpq ends each command's results. */
static bool next_result(cc_postgres_connection *connection, cc_deadline deadline, PGresult **out,
                        cc_error *err) {
    for (int i = 0; i < 2 && *out == NULL; i++) {
        while (PQisBusy(connection->server) == 1) {
            if (!await(connection, POLLIN, deadline, err)) {
                return false;
            }
        }
        *out = PQgetResult(connection->server);
    }
    return *out != NULL || fail_lost(connection, err);
}

static json_t *read_value(const PGresult *result, int row, int column) {
    const char *text = PQgetvalue(result, row, column);
    Oid type = PQftype(result, column);
    if (PQgetisnull(result, row, column) == 1) {
        return json_null();
    }
    if (type == INT8 || type == INT4 || type == INT2 || type == NUMERIC) {
        return json_integer(strtoll(text, NULL, 10));
    }
    return type == BOOL ? json_integer(text[0] == 't') : json_string(text);
}

static bool read_rows(const PGresult *result, json_t *rows, cc_error *err) {
    for (int i = 0; rows != NULL && i < PQntuples(result); i++) {
        json_t *row = json_object();
        bool read = json_array_append_new(rows, row) == 0;
        for (int j = 0; read && j < PQnfields(result); j++) {
            read = json_object_set_new(row, PQfname(result, j), read_value(result, i, j)) == 0;
        }
        if (!read) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "PostgreSQL holds a row that cannot be read");
        }
    }
    return true;
}

/* Takes one command's result. *failed says that this one or an earlier one was refused; false is
 * returned only if the connection is of no more use. */
static bool receive(cc_postgres_connection *connection, cc_deadline deadline, json_t *rows,
                    bool *failed, cc_error *err) {
    CC_AUTO(PGresult) *result = NULL;
    if (!next_result(connection, deadline, &result, err)) {
        return false;
    }
    ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_FATAL_ERROR) {
        *failed = !fail_result(connection, result, err);
        return err->code != CC_ERR_UNAVAILABLE;
    }
    return status != PGRES_TUPLES_OK || read_rows(result, rows, err);
}

static bool converse(cc_postgres_connection *connection, const cc_postgres_statement *statements,
                     sent_statement *sent, const size_t *counts, size_t count, bool *failed,
                     cc_error *err) {
    cc_deadline deadline = cc_deadline_in(connection->timeout_ms + GRACE_MS);
    bool alive = true;
    for (size_t i = 0; alive && i < count; i++) {
        choose_name(connection, &sent[i]);
        alive = send_text(connection, statements[i].parameters, counts[i], &sent[i], err);
    }
    alive = alive && flush(connection, deadline, err);
    for (size_t i = 0; alive && i < count; i++) {
        alive = !sent[i].is_new || receive(connection, deadline, NULL, failed, err);
        if (alive && !*failed && sent[i].is_new && sent[i].name[0] != '\0') {
            (void)json_object_set_new(connection->prepared, cc_buffer_text(&sent[i].text),
                                      json_string(sent[i].name));
        }
        alive = alive && receive(connection, deadline, statements[i].rows, failed, err);
    }
    CC_AUTO(PGresult) *end = NULL;
    return alive && next_result(connection, deadline, &end, err) &&
           (PQresultStatus(end) == PGRES_PIPELINE_SYNC || fail_lost(connection, err));
}

bool cc_postgres_exchange(cc_postgres_connection *connection,
                          const cc_postgres_statement *statements, size_t count, cc_error *err) {
    if (connection->server == NULL) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "PostgreSQL: the connection was lost");
    }
    sent_statement sent[CC_POSTGRES_BATCH_MAX] = {0};
    size_t counts[CC_POSTGRES_BATCH_MAX] = {0};
    bool failed = false;
    for (size_t i = 0; !failed && i < count; i++) {
        failed = !translate(&statements[i], &sent[i].text, &counts[i], err);
    }
    if (!failed && !converse(connection, statements, sent, counts, count, &failed, err)) {
        cc_postgres_disconnect(connection);
        failed = true;
    }
    for (size_t i = 0; i < count; i++) {
        cc_buffer_drop(&sent[i].text);
    }
    return !failed;
}

static void ignore_notice(void *context, const char *message) {
    (void)context;
    (void)message;
}

static bool read_password(const char *path, cc_buffer *out, cc_error *err) {
    if (path != NULL && !cc_file_read(path, PASSWORD_MAX, out, err)) {
        /* The path is not quoted: it may be the password itself, by mistake. */
        return CC_FAIL(err, CC_ERR_USAGE, "cannot read the database's \"password_file\"");
    }
    cc_text_trim(out);
    if (out->len > 0) {
        cc_buffer_set_len(out, strcspn(cc_buffer_text(out), "\r\n"));
    }
    return true;
}

/* A broker that stalls within a transaction holds up all the others, so the server ends its session
 * well before they give up. A commit must not return before it is on the disk. */
static bool set_up_session(cc_postgres_connection *connection, cc_error *err) {
    CC_AUTO(json_t) *limits = json_pack("[ii]", connection->timeout_ms, connection->timeout_ms / 3);
    cc_postgres_statement statement = {
        "SELECT set_config('statement_timeout', CAST($1 AS TEXT), false),"
        " set_config('idle_in_transaction_session_timeout', CAST($2 AS TEXT), false),"
        " set_config('standard_conforming_strings', 'on', false), set_config('jit', 'off', false),"
        " CASE current_setting('synchronous_commit') WHEN 'off'"
        " THEN set_config('synchronous_commit', 'on', false) END",
        limits, NULL};
    return cc_postgres_exchange(connection, &statement, 1, err);
}

bool cc_postgres_connect(cc_postgres_connection *connection, const cc_postgres_settings *settings,
                         const char *name, cc_error *err) {
    CC_AUTO(cc_buffer) password = {0};
    if (!read_password(settings->password_file, &password, err)) {
        return false;
    }
    const char *keywords[KEYWORDS_MAX + 1] = {"password", "application_name"};
    const char *values[KEYWORDS_MAX + 1] = {cc_buffer_text(&password), name};
    size_t count = 2;
    for (void *at = json_object_iter(settings->parameters); at != NULL && count < KEYWORDS_MAX;
         at = json_object_iter_next(settings->parameters, at)) {
        keywords[count] = json_object_iter_key(at);
        values[count++] = json_string_value(json_object_iter_value(at));
    }
    *connection = (cc_postgres_connection){.server = PQconnectdbParams(keywords, values, 0),
                                           .prepared = json_object(),
                                           .timeout_ms = settings->timeout_ms};
    (void)PQsetNoticeProcessor(connection->server, ignore_notice, NULL);
    bool connected = ((PQstatus(connection->server) == CONNECTION_OK &&
                       PQsetnonblocking(connection->server, 1) == 0 &&
                       PQenterPipelineMode(connection->server) == 1) ||
                      fail_lost(connection, err)) &&
                     set_up_session(connection, err);
    if (!connected) {
        cc_postgres_disconnect(connection);
    }
    return connected;
}
