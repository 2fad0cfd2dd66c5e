#include "host/broker/state/sql.h"

#include <ctype.h>
#include <string.h>

static bool is_in_word(uint8_t byte) {
    return isalnum(byte) || byte == '_' || byte == '$';
}

/* Through the first `closing` after the opening, or all of the text. */
static size_t span(cc_bytes text, size_t opening, const char *closing) {
    const uint8_t *end = memmem(text.data + opening, text.len - opening, closing, strlen(closing));
    return end == NULL ? text.len : (size_t)(end - text.data) + strlen(closing);
}

/* Takes a word, a parameter, a quotation, a comment or one other byte. `text` is not empty. */
static cc_bytes take_piece(cc_bytes *text) {
    size_t len = 1;
    if (text->data[0] == '\'' || text->data[0] == '"') {
        len = span(*text, 1, text->data[0] == '"' ? "\"" : "'");
    } else if (cc_bytes_start_with(*text, cc_bytes_of_text("--"))) {
        len = span(*text, 2, "\n");
    } else if (cc_bytes_start_with(*text, cc_bytes_of_text("/*"))) {
        len = span(*text, 2, "*/");
    }
    while (is_in_word(text->data[0]) && len < text->len && is_in_word(text->data[len])) {
        len++;
    }
    cc_bytes piece = {text->data, len};
    *text = (cc_bytes){text->data + len, text->len - len};
    return piece;
}

static bool is_blank(cc_bytes piece) {
    return isspace(piece.data[0]) ||
           (piece.len > 1 && (piece.data[0] == '-' || piece.data[0] == '/'));
}

/* The next piece that is not blank; an empty one at the end. */
static cc_bytes peek(cc_bytes text) {
    while (text.len > 0) {
        cc_bytes piece = take_piece(&text);
        if (!is_blank(piece)) {
            return piece;
        }
    }
    return text;
}

static bool is(cc_bytes piece, const char *word) {
    return cc_bytes_equal(piece, cc_bytes_of_text(word));
}

bool cc_sql_split(cc_bytes *script, cc_bytes *statement) {
    *statement = peek(*script);
    if (statement->len == 0) {
        return false;
    }
    while (script->len > 0) {
        cc_bytes piece = take_piece(script);
        if (is(piece, ";")) {
            break;
        }
        if (!is_blank(piece)) {
            statement->len = (size_t)(script->data - statement->data);
        }
    }
    return true;
}

bool cc_sql_starts_with(const char *sql, const char *keyword) {
    cc_bytes first = peek(cc_bytes_of_text(sql));
    return first.len == strlen(keyword) &&
           strncasecmp((const char *)first.data, keyword, first.len) == 0;
}

static bool put_parameter(cc_bytes piece, const json_t *parameters, cc_buffer *out, size_t *count,
                          cc_error *err) {
    size_t number = strtoul((const char *)piece.data + 1, NULL, 10);
    const json_t *value = json_array_get(parameters, number - 1);
    if (number > CC_SQL_PARAMETERS_MAX || !(json_is_null(value) || json_is_string(value) ||
                                            json_is_integer(value) || json_is_boolean(value))) {
        return CC_FAIL(err, CC_ERR_INTERNAL, "a query lacks its parameter %zu", number);
    }
    *count = number > *count ? number : *count;
    return json_is_null(value)     ? cc_buffer_printf(out, err, "NULL")
           : json_is_string(value) ? cc_buffer_printf(out, err, "($%zu COLLATE \"C\")", number)
                                   : cc_buffer_printf(out, err, "$%zu", number);
}

/* What follows a table's columns in SQLite alone: STRICT, WITHOUT ROWID. */
static bool is_table_option(cc_bytes piece, cc_bytes rest) {
    cc_bytes word = is(piece, ",") ? peek(rest) : piece;
    return is(word, "STRICT") || is(word, "WITHOUT") || is(word, "ROWID");
}

bool cc_sql_for_postgres(const char *sql, const json_t *parameters, cc_buffer *out, size_t *count,
                         cc_error *err) {
    *count = 0;
    bool is_cast = false;
    for (cc_bytes rest = cc_bytes_of_text(sql); rest.len > 0;) {
        cc_bytes piece = take_piece(&rest);
        cc_bytes put = is(piece, "INTEGER")            ? cc_bytes_of_text("BIGINT")
                       : is(piece, "TEXT") && !is_cast ? cc_bytes_of_text("TEXT COLLATE \"C\"")
                                                       : piece;
        if (piece.data[0] == '$'
                ? !put_parameter(piece, parameters, out, count, err)
                : !is_table_option(piece, rest) && !cc_buffer_append(out, put, err)) {
            return false;
        }
        is_cast = is_blank(piece) ? is_cast : is(piece, "AS");
    }
    return true;
}
