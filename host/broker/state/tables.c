#include "host/broker/state/tables.h"

#include <string.h>

#include "common/json_match.h"
#include "host/broker/state/sql.h"

#define ROWS_MAX 100

/* Names go into SQL, and those of a backup come from a file. */
static bool check_name(const char *name, cc_error *err) {
    return name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] == '\0' ||
           CC_FAIL(err, CC_ERR_MALFORMED, "the database has a table or column named %s", name);
}

static bool add_column(json_t *table, const json_t *row, cc_error *err) {
    json_t *name = json_object_get(row, "column_name");
    json_t *key = json_object_get(table, "key");
    size_t place = (size_t)cc_json_integer(row, "key_place");
    bool added = json_array_append(json_object_get(table, "columns"), name) == 0;
    while (added && json_array_size(key) < place) {
        added = json_array_append(key, json_null()) == 0;
    }
    return (added && (place == 0 || json_array_set(key, place - 1, name) == 0)) ||
           CC_FAIL_MEMORY(err);
}

bool cc_tables_describe(cc_database *database, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    CC_AUTO(json_t) *tables = json_array();
    if (!cc_database_columns(database, &rows, err)) {
        return false;
    }
    json_t *table = NULL;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *name = cc_json_text(row, "table_name");
        if (!cc_json_is(json_object_get(table, "name"), name)) {
            table = json_pack("{s:s, s:[], s:[]}", "name", name, "columns", "key");
            if (json_array_append_new(tables, table) != 0) {
                return CC_FAIL_MEMORY(err);
            }
        }
        if (!check_name(name, err) || !check_name(cc_json_text(row, "column_name"), err) ||
            !add_column(table, row, err)) {
            return false;
        }
    }
    *out = CC_MOVE(tables);
    return true;
}

bool cc_table_has_column(const json_t *table, const char *name) {
    const json_t *columns = json_object_get(table, "columns");
    for (size_t i = 0; i < json_array_size(columns); i++) {
        if (cc_json_is(json_array_get(columns, i), name)) {
            return true;
        }
    }
    return false;
}

/* Appends `before`, then the names with commas between them, then `after`. */
static bool put_names(cc_buffer *sql, const char *before, const json_t *names, const char *after,
                      cc_error *err) {
    bool put = true;
    for (size_t i = 0; put && i < json_array_size(names); i++) {
        put = cc_buffer_printf(sql, err, "%s\"%s\"", i == 0 ? before : ", ",
                               json_string_value(json_array_get(names, i)));
    }
    return put && cc_buffer_printf(sql, err, "%s", after);
}

/* Appends ($N, ...), for those columns of the row, and adds the values to `parameters`. */
static bool put_values(cc_buffer *sql, const json_t *names, const json_t *row, json_t *parameters,
                       cc_error *err) {
    bool put = true;
    for (size_t i = 0; put && i < json_array_size(names); i++) {
        json_t *value = json_object_get(row, json_string_value(json_array_get(names, i)));
        put =
            (json_array_append(parameters, value) == 0 || CC_FAIL_MEMORY(err)) &&
            cc_buffer_printf(sql, err, "%s$%zu", i == 0 ? "(" : ", ", json_array_size(parameters));
    }
    return put && cc_buffer_printf(sql, err, ")");
}

bool cc_table_next(cc_database *database, const json_t *table, json_t **rows, cc_error *err) {
    CC_AUTO(json_t) *before = CC_MOVE(*rows);
    const json_t *last = json_array_get(before, json_array_size(before) - 1);
    const json_t *key = json_object_get(table, "key");
    if (json_array_size(key) == 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the table %s has no primary key",
                       cc_json_text(table, "name"));
    }
    /* No more than one INSERT can take. */
    size_t limit = CC_SQL_PARAMETERS_MAX / json_array_size(json_object_get(table, "columns"));
    CC_AUTO(cc_buffer) sql = {0};
    CC_AUTO(json_t) *parameters = json_array();
    return cc_buffer_printf(&sql, err, "SELECT * FROM \"%s\"", cc_json_text(table, "name")) &&
           (last == NULL || (put_names(&sql, " WHERE (", key, ") > ", err) &&
                             put_values(&sql, key, last, parameters, err))) &&
           put_names(&sql, " ORDER BY ", key, " LIMIT ", err) &&
           cc_buffer_printf(&sql, err, "%zu", limit < ROWS_MAX ? limit : ROWS_MAX) &&
           cc_database_run(database, cc_buffer_text(&sql), CC_MOVE(parameters), rows, err);
}

bool cc_table_update(cc_database *database, const json_t *table, const json_t *row,
                     const char *column, const char *text, cc_error *err) {
    const json_t *key = json_object_get(table, "key");
    CC_AUTO(cc_buffer) sql = {0};
    CC_AUTO(json_t) *parameters = json_pack("[s]", text);
    return cc_buffer_printf(&sql, err, "UPDATE \"%s\" SET \"%s\" = $1", cc_json_text(table, "name"),
                            column) &&
           put_names(&sql, " WHERE (", key, ") = ", err) &&
           put_values(&sql, key, row, parameters, err) &&
           cc_database_run(database, cc_buffer_text(&sql), CC_MOVE(parameters), NULL, err);
}

static bool insert(cc_database *database, const json_t *table, const json_t *rows, cc_error *err) {
    const json_t *columns = json_object_get(table, "columns");
    CC_AUTO(cc_buffer) sql = {0};
    CC_AUTO(json_t) *parameters = json_array();
    bool put = cc_buffer_printf(&sql, err, "INSERT INTO \"%s\"", cc_json_text(table, "name")) &&
               put_names(&sql, " (", columns, ") VALUES ", err);
    for (size_t i = 0; put && i < json_array_size(rows); i++) {
        put = (i == 0 || cc_buffer_printf(&sql, err, ", ")) &&
              put_values(&sql, columns, json_array_get(rows, i), parameters, err);
    }
    return put && cc_database_run(database, cc_buffer_text(&sql), CC_MOVE(parameters), NULL, err);
}

static bool copy_table(cc_database *from, cc_database *to, const json_t *table, size_t *count,
                       cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    while (cc_table_next(from, table, &rows, err)) {
        if (json_array_size(rows) == 0) {
            return true;
        }
        if (!insert(to, table, rows, err)) {
            break;
        }
        *count += json_array_size(rows);
    }
    return CC_FAIL_CONTEXT(err, "cannot copy the table %s", cc_json_text(table, "name"));
}

/* A table refers only to older ones, so they are filled from the oldest, and emptied from the
 * newest. The target says what there is, as it has just been made from the migrations. */
bool cc_tables_copy(cc_database *from, cc_database *to, size_t *count, cc_error *err) {
    CC_AUTO(json_t) *tables = NULL;
    bool copied = cc_tables_describe(to, &tables, err);
    for (size_t i = json_array_size(tables); copied && i > 0; i--) {
        CC_AUTO(cc_buffer) sql = {0};
        copied = cc_buffer_printf(&sql, err, "DELETE FROM \"%s\"",
                                  cc_json_text(json_array_get(tables, i - 1), "name")) &&
                 cc_database_run(to, cc_buffer_text(&sql), json_array(), NULL, err);
    }
    *count = 0;
    for (size_t i = 0; copied && i < json_array_size(tables); i++) {
        copied = copy_table(from, to, json_array_get(tables, i), count, err);
    }
    return copied;
}
