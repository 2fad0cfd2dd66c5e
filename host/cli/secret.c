/* cc-sandbox secret: set, ls, rm. */
#include <ctype.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>

#include "common/io.h"
#include "common/secret.h"
#include "common/text.h"
#include "host/cli/cli.h"
#include "host/cli/embedded.h"

#define VALUE_MAX ((size_t)64 << 10)
#define TERMINAL_LINE_MAX 4096
#define PASTE_MS 200

static const char help[] =
    "Usage: cc-sandbox secret set NAME [--release | --host HOST...]\n"
    "       cc-sandbox secret ls [--json]\n"
    "       cc-sandbox secret rm NAME\n"
    "The value is UTF-8 text of up to 64 KiB from standard input, less final line breaks.\n"
    "It is stored encrypted, and no command prints it.\n"
    "\n"
    "  --release    an attested sandbox that is run with --secret NAME gets the value;\n"
    "               without this it gets a placeholder\n"
    "  --host HOST  the hosts that the value is meant for (sandboxes have no network yet)\n"
    "\n"
    "Example: printf %s \"$TOKEN\" | cc-sandbox secret set TOKEN --release\n";

/* One line, unseen. */
static bool ask(const char *name, struct termios settings, cc_buffer *value, cc_error *err) {
    struct termios quiet = settings;
    quiet.c_lflag = (quiet.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
    if (tcsetattr(STDIN_FILENO, TCSAFLUSH, &quiet) != 0) {
        return CC_FAIL_ERRNO(err, "cannot hide what is typed");
    }
    cc_say("type the value of %s, then Enter", name);
    size_t got = 0;
    bool read = cc_buffer_reserve(value, VALUE_MAX, err) &&
                cc_io_read_some(STDIN_FILENO, value->data, VALUE_MAX, CC_NEVER, &got, err);
    /* Without line editing, the rest of a pasted value shows even if it ends in no line break. */
    quiet.c_lflag &= ~(tcflag_t)ICANON;
    cc_error ignored;
    bool cut = got >= TERMINAL_LINE_MAX || tcsetattr(STDIN_FILENO, TCSANOW, &quiet) != 0 ||
               cc_io_wait(STDIN_FILENO, POLLIN, cc_deadline_in(PASTE_MS), &ignored);
    (void)tcsetattr(STDIN_FILENO, TCSAFLUSH, &settings);
    cc_buffer_set_len(value, got);
    return read && (!cut || CC_FAIL(err, CC_ERR_USAGE,
                                    "a terminal gives only one short line: pipe this value in"));
}

static bool read_value(const char *name, json_t **out, cc_error *err) {
    CC_AUTO(cc_buffer) input = {0};
    struct termios settings;
    if (tcgetattr(STDIN_FILENO, &settings) == 0
            ? !ask(name, settings, &input, err)
            : !cc_io_read_all(STDIN_FILENO, 2 * VALUE_MAX, CC_NEVER, &input, err)) {
        return CC_FAIL_CONTEXT(err, "the value");
    }
    cc_bytes value = cc_text_skip_bom(cc_buffer_bytes(&input));
    while (value.len > 0 &&
           (value.data[value.len - 1] == '\n' || value.data[value.len - 1] == '\r')) {
        value.len--;
    }
    if (value.len == 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "the value is empty: give it on standard input");
    }
    if (isspace(value.data[0]) || isspace(value.data[value.len - 1])) {
        cc_say("warning: the value begins or ends with white space, which is kept");
    }
    *out = memchr(value.data, 0, value.len) != NULL
               ? NULL
               : json_stringn((const char *)value.data, value.len);
    return *out != NULL ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "the value must be UTF-8 text without NUL bytes: convert it, or use base64");
}

static bool set(int argc, char **argv, cc_error *err) {
    static const struct option known[] = {
        {"release", no_argument, NULL, 'r'}, {"host", required_argument, NULL, 'H'}, {0}};
    const char *mode = "inject";
    const char *words[2] = {NULL}; /* "set" and the name. */
    size_t count = 0;
    CC_AUTO(json_t) *hosts = json_array();
    /* With "-", other words come back as option 1, in order; after --host they are more hosts. */
    for (int option; (option = cc_next_option(argc, argv, "-:", known, err)) != -1;) {
        if (option == 'r') {
            mode = "release";
        } else if (option == 1 && count < CC_COUNT(words)) {
            words[count++] = optarg;
        } else if (option == 'H' || (option == 1 && json_array_size(hosts) > 0)) {
            (void)json_array_append_new(hosts, json_pack("s", optarg) ?: json_null());
        } else {
            return option == 1 &&
                   CC_FAIL(err, CC_ERR_USAGE,
                           "give the value on standard input: other users can read arguments");
        }
    }
    if (words[1] == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "name the secret: cc-sandbox secret set NAME --release");
    }
    CC_AUTO(json_t) *value = NULL;
    CC_AUTO(json_t) *body = NULL;
    CC_AUTO(cc_client) *client = NULL;
    return cc_secret_protect_process(err) && read_value(words[1], &value, err) &&
           cc_json_pack(&body, err, "{s:O, s:{s:s, s:O}}", "value", value, "cc", "mode", mode,
                        "hosts", hosts) &&
           cc_set_text(body, "name", words[1], "the name", err) &&
           cc_embedded_connect(&client, err) &&
           cc_client_call(client, "POST", "/secrets", NULL, CC_MOVE(body), NULL, err);
}

static bool list(bool as_json, cc_error *err) {
    CC_AUTO(cc_client) *client = NULL;
    CC_AUTO(json_t) *secrets = NULL;
    if (!cc_embedded_connect(&client, err) ||
        !cc_client_call(client, "GET", "/secrets", NULL, NULL, &secrets, err)) {
        return false;
    }
    for (size_t i = 0; !as_json && i < json_array_size(secrets); i++) {
        const json_t *secret = json_array_get(secrets, i);
        const json_t *own = json_object_get(secret, "cc");
        const json_t *hosts = json_object_get(own, "hosts");
        (void)printf("%-24s %-8s %s", cc_json_text(secret, "name"), cc_json_text(own, "mode"),
                     cc_json_text(secret, "updatedAt"));
        for (size_t host = 0; host < json_array_size(hosts); host++) {
            (void)printf(" %s", json_string_value(json_array_get(hosts, host)));
        }
        (void)puts("");
    }
    return !as_json || cc_print_json(secrets, err);
}

static bool dispatch(int argc, char **argv, cc_error *err) {
    const char *action = argc > 1 ? argv[1] : "";
    if (strcmp(action, "set") == 0) {
        return set(argc, argv, err);
    }
    if (cc_asks_for_list(argc, argv)) {
        return list(argc == 3, err);
    }
    if (strcmp(action, "rm") == 0 && argc == 3) {
        CC_AUTO(cc_client) *client = NULL;
        return cc_embedded_connect(&client, err) &&
               cc_client_call(client, "DELETE", "/secrets/%s", argv[2], NULL, NULL, err);
    }
    return CC_FAIL(err, CC_ERR_USAGE, "usage: cc-sandbox secret set NAME | ls | rm NAME");
}

int cc_command_secret(int argc, char **argv) {
    cc_error err;
    return cc_print_help(argc, argv, help) || dispatch(argc, argv, &err) ? CC_STATUS_OK
                                                                         : cc_complain(&err);
}
