#include "host/cli/team.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "host/cli/embedded.h"
#include "host/cli/query.h"

#define COLUMNS_MAX 16
#define CELL_SIZE 128

bool cc_team_parse(int argc, char **argv, const char *letters, cc_team_arguments *out,
                   cc_error *err) {
    static const struct option known[] = {
        {"tenant", required_argument, NULL, 't'},  {"user", required_argument, NULL, 'u'},
        {"role", required_argument, NULL, 'r'},    {"label", required_argument, NULL, 'l'},
        {"expires", required_argument, NULL, 'e'}, {"ca-file", required_argument, NULL, 'c'},
        {"sandbox", required_argument, NULL, 's'}, {"state", required_argument, NULL, 'S'},
        {"reason", required_argument, NULL, 'R'},  {"approver", no_argument, NULL, 'a'},
        {"dead", no_argument, NULL, 'd'},          {"private", no_argument, NULL, 'p'},
        {"json", no_argument, NULL, 'j'},          {0},
    };
    *out = (cc_team_arguments){.verb = ""};
    const char **values[] = {&out->tenant, &out->user,    &out->role,  &out->label, &out->expires,
                             &out->ca,     &out->sandbox, &out->state, &out->reason};
    for (int option; (option = cc_next_option(argc, argv, ":", known, err)) != -1;) {
        if (option != 'j' && strchr(letters, option) == NULL) {
            return option != '?' &&
                   CC_FAIL(err, CC_ERR_USAGE,
                           "an option is out of place: see `cc-sandbox %s --help`", argv[0]);
        }
        out->json |= option == 'j';
        out->approver |= option == 'a';
        out->dead |= option == 'd';
        out->private |= option == 'p';
        for (size_t i = 0; i < CC_COUNT(values); i++) {
            *values[i] = known[i].val == option ? optarg : *values[i];
        }
    }
    if (optind < argc) {
        out->verb = strcmp(argv[optind], "list") == 0 ? "ls" : argv[optind];
        out->words = &argv[optind + 1];
        out->count = argc - optind - 1;
    }
    for (int i = 1; i < argc; i++) {
        CC_AUTO(json_t) *text = json_string(argv[i]);
        if (text == NULL) {
            return CC_FAIL(err, CC_ERR_USAGE, "the arguments must be UTF-8 text");
        }
    }
    return true;
}

bool cc_team_asks(const cc_team_arguments *arguments, const char *verb, int words) {
    return strcmp(arguments->verb, verb) == 0 && arguments->count == words;
}

bool cc_team_call(const cc_team_arguments *arguments, const char *method, const char *path,
                  json_t *body, json_t **reply, cc_error *err) {
    CC_AUTO(json_t) *owned = body;
    CC_AUTO(cc_client) *client = NULL;
    CC_AUTO(cc_buffer) target = {0};
    const char *tenant = arguments->tenant;
    return cc_buffer_printf(&target, err, "%s", path) &&
           (tenant == NULL || cc_query_add(&target, "tenant", tenant, err)) &&
           (arguments->person ? cc_embedded_connect_as_person : cc_embedded_connect)(&client,
                                                                                     err) &&
           cc_client_call(client, method, cc_buffer_text(&target),
                          strchr(path, '%') == NULL ? NULL : arguments->words[0], CC_MOVE(owned),
                          reply, err);
}

bool cc_team_remove(const cc_team_arguments *arguments, const char *path, cc_error *err) {
    CC_AUTO(json_t) *result = json_pack("{s:s}", "removed", arguments->words[0]);
    return cc_team_call(arguments, "DELETE", path, NULL, NULL, err) &&
           (!arguments->json || cc_print_json(result, err));
}

/* With `row` NULL, the heading. */
static const char *cell(const json_t *row, const char *column, char out[CELL_SIZE]) {
    const json_t *value = json_object_get(row, column);
    const char *text = row == NULL           ? column
                       : json_is_true(value) ? "yes"
                                             : cc_json_text(row, column);
    if (json_is_integer(value)) {
        (void)snprintf(out, CELL_SIZE, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else if (json_is_boolean(value)) {
        (void)snprintf(out, CELL_SIZE, "%s", json_is_true(value) ? "yes" : "no");
    } else {
        (void)snprintf(out, CELL_SIZE, "%s", text[0] == '\0' ? "-" : text);
    }
    cc_text_clean(out);
    return out;
}

static size_t width_of(const json_t *rows, const char *column) {
    char text[CELL_SIZE];
    size_t width = strlen(column);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        size_t len = strlen(cell(json_array_get(rows, i), column, text));
        width = len > width ? len : width;
    }
    return width;
}

bool cc_team_print(const cc_team_arguments *arguments, json_t *reply, const char *const *columns,
                   cc_error *err) {
    if (arguments->json) {
        return cc_print_json(reply, err);
    }
    CC_AUTO(json_t) *rows = json_is_array(reply) ? json_incref(reply) : json_pack("[O]", reply);
    char text[CELL_SIZE];
    int widths[COLUMNS_MAX] = {0}; /* The last column is not padded. */
    for (size_t i = 0; i < COLUMNS_MAX && columns[i + 1] != NULL; i++) {
        widths[i] = (int)width_of(rows, columns[i]) + 2;
    }
    for (size_t line = 0; line <= json_array_size(rows); line++) {
        const json_t *row = line == 0 ? NULL : json_array_get(rows, line - 1);
        for (size_t i = 0; i < COLUMNS_MAX && columns[i] != NULL; i++) {
            (void)printf("%-*s", widths[i], cell(row, columns[i], text));
        }
        (void)putchar('\n');
    }
    return fflush(stdout) == 0 || CC_FAIL_ERRNO(err, "cannot write to standard output");
}

bool cc_parse_duration(const char *text, const char *what, json_t **seconds, cc_error *err) {
    static const char units[] = "smhd";
    static const json_int_t unit_s[] = {1, 60, 3600, 86400};
    char digits[16];
    int len = (int)strspn(text, "0123456789");
    const char *unit = strlen(text + len) == 1 ? strchr(units, text[len]) : NULL;
    uint64_t count = 0;
    (void)snprintf(digits, sizeof digits, "%.*s", len, text);
    if (unit == NULL || !cc_number_parse(digits, what, 1, UINT32_MAX, &count, err)) {
        return CC_FAIL(err, CC_ERR_USAGE, "%s is such as 90d, 12h, 30m or 45s", what);
    }
    return cc_json_pack(seconds, err, "I", (json_int_t)count * unit_s[unit - units]);
}
