/* cc-sandbox console. */
#include <string.h>

#include "host/cli/cli.h"
#include "host/cli/embedded.h"
#include "host/cli/query.h"

static const char help[] =
    "Usage: cc-sandbox console [--port PORT] [--json]\n"
    "Prints a link that logs you in to the console once, within five minutes.\n"
    "\n"
    "On the broker's machine, it serves the console on a port of loopback until you interrupt it.\n"
    "After `cc-sandbox login` with an approver key, the link is to the team's console.\n"
    "\n"
    "  --port PORT  that port of loopback, as for `ssh -L` (default: any)\n"
    "  --json\n"
    "\n"
    "Example: cc-sandbox console\n";

typedef struct {
    const char *port;
    bool json;
    cc_buffer line;
    bool shown;
} invocation;

static void invocation_drop(invocation *self) {
    cc_buffer_drop(&self->line);
}

/* It is not handed to a browser, whose command line every user of the machine can read. */
static bool show(const invocation *self, const json_t *link, cc_error *err) {
    return self->json ? cc_print_json(link, err)
                      : cc_print_line(err, "%s", cc_json_text(link, "url"));
}

static bool take_link(void *context, cc_bytes piece, cc_error *err) {
    invocation *self = context;
    CC_AUTO(json_t) *link = NULL;
    if (!cc_collect_body(&self->line, piece, err)) {
        return false;
    }
    if (self->shown || strchr(cc_buffer_text(&self->line), '\n') == NULL) {
        return true;
    }
    self->shown = true;
    cc_say("open this link; the console is served until you press Ctrl-C");
    return cc_json_parse(cc_buffer_bytes(&self->line), "the broker's reply", &link, err) &&
           show(self, link, err);
}

static bool serve(invocation *self, cc_client *client, cc_error *err) {
    CC_AUTO(cc_buffer) path = {0};
    if (!cc_buffer_printf(&path, err, "/console/listeners") ||
        (self->port != NULL && !cc_query_add(&path, "port", self->port, err))) {
        return false;
    }
    cc_http_request request = {"POST", cc_buffer_text(&path), .body = cc_bytes_of_text("{}")};
    return cc_client_send(client, &request, take_link, self, err) ||
           (self->shown && CC_FAIL(err, CC_ERR_UNAVAILABLE, "the broker has stopped"));
}

static bool run(int argc, char **argv, cc_error *err) {
    static const struct option known[] = {
        {"port", required_argument, NULL, 'p'}, {"json", no_argument, NULL, 'j'}, {0}};
    CC_AUTO(invocation) self = {0};
    for (int option; (option = cc_next_option(argc, argv, ":", known, err)) != -1;) {
        if (option == '?') {
            return false;
        }
        self.port = option == 'p' ? optarg : self.port;
        self.json |= option == 'j';
    }
    CC_AUTO(cc_client) *client = NULL;
    CC_AUTO(json_t) *link = NULL;
    if (!cc_no_more_words(argc, argv, err) || !cc_embedded_connect_as_person(&client, err)) {
        return false;
    }
    if (!cc_client_is_remote(client)) {
        return serve(&self, client, err);
    }
    return (self.port == NULL ||
            CC_FAIL(err, CC_ERR_USAGE, "--port is for the broker of this machine")) &&
           cc_client_call(client, "POST", "/console/links", NULL, json_object(), &link, err) &&
           show(&self, link, err);
}

int cc_command_console(int argc, char **argv) {
    cc_error err;
    return cc_print_help(argc, argv, help) || run(argc, argv, &err) ? CC_STATUS_OK
                                                                    : cc_complain(&err);
}
