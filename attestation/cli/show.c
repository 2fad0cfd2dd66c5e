#include <stdio.h>
#include <string.h>

#include "attestation/cli/cli.h"
#include "common/text.h"

#define LINE_WIDTH_MAX 72
#define LABEL_WIDTH 22

/* Prints a value on the current line. Claims come from the evidence, so the text is cleaned. */
static void print_value(const json_t *value) {
    CC_AUTO_FREE char *text = json_is_string(value) ? strdup(json_string_value(value))
                                                    : json_dumps(value, JSON_ENCODE_ANY);
    if (text != NULL) {
        cc_text_clean(text);
        puts(text);
    }
}

static bool fits_a_line(const json_t *value) {
    return (!json_is_object(value) && !json_is_array(value)) ||
           json_dumpb(value, NULL, 0, 0) <= LINE_WIDTH_MAX;
}

static void print_label(int indent, const char *name, const char *end) {
    char label[64];
    (void)snprintf(label, sizeof label, "%s", name);
    cc_text_clean(label);
    printf("%*s%-*s%s", indent, "", *end == ' ' ? LABEL_WIDTH - indent : 0, label, end);
}

static void print_claim(const char *name, json_t *value) {
    if (fits_a_line(value)) {
        print_label(2, name, " ");
        print_value(value);
        return;
    }
    print_label(2, name, "\n");
    for (size_t i = 0; i < json_array_size(value); i++) {
        printf("    ");
        print_value(json_array_get(value, i));
    }
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach (value, key, member) {
        print_label(4, key, " ");
        print_value(member);
    }
}

static void print_claims(json_t *shown) {
    printf("%s evidence, NOT VERIFIED\n", json_string_value(json_object_get(shown, "kind")));
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(shown, "claims"), name, value) {
        if (!json_is_null(value)) {
            print_claim(name, value);
        }
    }
}

int cc_cli_show(int argc, char **argv) {
    cc_error err;
    cc_cli_options options;
    if (!cc_cli_options_parse(argc, argv, &options, &err)) {
        return cc_cli_fail(&err, CC_EXIT_USAGE);
    }
    if (options.help) {
        puts("Usage: cc-verify show EVIDENCE [--event-log FILE] [--json]\n"
             "Decodes evidence, or replays a TDX event log, and checks nothing.\n\n"
             "Example:\n  cc-verify show report.bin");
        return CC_EXIT_OK;
    }
    options.offline = true;
    CC_AUTO(cc_cli_inputs) in = {0};
    CC_AUTO(json_t) *shown = NULL;
    if (!cc_cli_inputs_load(&options, &in, &err) || !cc_show_object(in.request, &shown, &err)) {
        return cc_cli_fail_on_files(&err);
    }
    if (options.json) {
        (void)json_dumpf(shown, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
    } else {
        print_claims(shown);
    }
    return CC_EXIT_OK;
}
