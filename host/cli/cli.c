#include "host/cli/cli.h"

#include <stdio.h>
#include <string.h>

#include "common/log.h"
#include "common/text.h"

void cc_say(const char *format, ...) {
    va_list args;
    va_start(args, format);
    cc_log_line("cc-sandbox:", format, args);
    va_end(args);
}

int cc_complain(const cc_error *err) {
    cc_say("%s", err->message);
    return err->code == CC_ERR_USAGE ? CC_STATUS_USAGE : CC_STATUS_FAILED;
}

int cc_next_option(int argc, char **argv, const char *letters, const struct option *known,
                   cc_error *err) {
    int option = getopt_long(argc, argv, letters, known, NULL);
    if (option != '?' && option != ':') {
        return option;
    }
    /* Only the option's name is quoted: what follows it may be a secret. */
    const char *word = argv[optind - 1];
    char letter[] = {'-', (char)optopt, '\0'};
    const char *name = strncmp(word, "--", 2) == 0 ? word : letter;
    cc_error_set(err, CC_ERR_USAGE, "%.*s %s: see `cc-sandbox %s --help`", (int)strcspn(name, "="),
                 name, option == ':' ? "needs a value" : "is not understood", argv[0]);
    return '?';
}

bool cc_no_more_words(int argc, char **argv, cc_error *err) {
    return optind >= argc ||
           CC_FAIL(err, CC_ERR_USAGE, "\"%.40s\" is not understood: see `cc-sandbox %s --help`",
                   argv[optind], argv[0]);
}

bool cc_print_help(int argc, char **argv, const char *help) {
    for (int i = 1; i < argc && i <= 2; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            (void)fputs(help, stdout);
            return true;
        }
    }
    return false;
}

bool cc_asks_for_list(int argc, char **argv) {
    return (argc == 2 || (argc == 3 && strcmp(argv[2], "--json") == 0)) &&
           (strcmp(argv[1], "ls") == 0 || strcmp(argv[1], "list") == 0);
}

bool cc_print_json(const json_t *json, cc_error *err) {
    return (json_dumpf(json, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) == 0 &&
            puts("") >= 0 && fflush(stdout) == 0) ||
           CC_FAIL_ERRNO(err, "cannot write to standard output");
}

bool cc_print_line(cc_error *err, const char *format, ...) {
    char *line = NULL;
    va_list args;
    va_start(args, format);
    int len = vasprintf(&line, format, args);
    va_end(args);
    if (len < 0) {
        return CC_FAIL_MEMORY(err);
    }
    cc_text_clean(line);
    bool printed = puts(line) >= 0 && fflush(stdout) == 0;
    free(line);
    return printed || CC_FAIL_ERRNO(err, "cannot write to standard output");
}

bool cc_append_text(json_t *list, const char *text, const char *what, cc_error *err) {
    return json_array_append_new(list, json_string(text)) == 0 ||
           CC_FAIL(err, CC_ERR_USAGE, "%s must be UTF-8 text", what);
}

bool cc_set_text(json_t *object, const char *key, const char *text, const char *what,
                 cc_error *err) {
    return json_object_set_new(object, key, json_string(text)) == 0 ||
           CC_FAIL(err, CC_ERR_USAGE, "%s must be UTF-8 text", what);
}
