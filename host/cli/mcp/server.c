#include "host/cli/mcp/server.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>

#include "common/io.h"
#include "common/json_match.h"
#include "common/mcp.h"
#include "common/text.h"
#include "host/cli/cli.h"
#include "host/cli/mcp/owned.h"

#define CALLS_MAX 16
#define LINE_MAX_BYTES ((size_t)32 << 20)
#define READ_SIZE ((size_t)64 << 10)
#define PROGRESS_MS 1000
#define FAREWELL_MS 1500 /* Clients send a signal about 2 s after closing our input. */

static const char definitions[] = {
#include "mcp_tools.inc"
};

static const struct {
    const char *name;
    cc_call_handler *handler;
} handlers[] = {
    {"create_sandbox", cc_call_create_sandbox}, {"list_sandboxes", cc_call_list_sandboxes},
    {"kill_sandbox", cc_call_kill_sandbox},     {"save_changes", cc_call_save_changes},
    {"run_command", cc_call_run_command},       {"read_file", cc_call_read_file},
    {"write_file", cc_call_write_file},         {"edit_file", cc_call_edit_file},
    {"list_files", cc_call_list_files},
};

typedef struct server server;

typedef struct {
    cc_call call; /* First, so that cc_call_progress() finds the rest. */
    server *server;
    cc_call_handler *handler;
    cc_mcp_message request;
    pthread_t thread;
    json_int_t ticks;
    atomic_bool answered; /* Set under the server's `output_lock`. */
    char progress[200];   /* Under its `progress_lock`. */
} job;

struct server {
    cc_owned *owned;
    const char *instructions;
    json_t *tools;
    int input;
    int output;
    pthread_mutex_t output_lock;
    pthread_mutex_t progress_lock;
    job *jobs[CALLS_MAX]; /* Only the main thread uses this table. */
};

bool cc_call_say(cc_call *call, cc_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    json_t *text = json_vsprintf(format, args);
    va_end(args);
    return json_array_append_new(call->texts,
                                 json_pack("{s:s, s:o}", "type", "text", "text", text)) == 0 ||
           CC_FAIL(err, CC_ERR_INTERNAL, "cannot write the answer");
}

bool cc_call_is_cancelled(const cc_call *call) {
    return poll(&(struct pollfd){call->cancelled, POLLIN, 0}, 1, 0) > 0;
}

void cc_call_progress(cc_call *call, cc_bytes line) {
    job *self = (job *)call;
    (void)pthread_mutex_lock(&self->server->progress_lock);
    (void)snprintf(self->progress, sizeof self->progress, "%.*s", (int)line.len, line.data);
    cc_text_clean(self->progress);
    (void)pthread_mutex_unlock(&self->server->progress_lock);
}

/* It takes `message`. A client that has gone also closes our input, so a failure needs no more. */
static void send_locked(const server *self, json_t *message) {
    CC_AUTO(json_t) *owned = message;
    CC_AUTO(cc_buffer) line = {0};
    cc_error err;
    if (!cc_mcp_append_line(&line, owned, &err) ||
        !cc_io_write_all(self->output, cc_buffer_bytes(&line), CC_NEVER, &err)) {
        cc_say("cannot answer: %s", err.message);
    }
}

static void send_message(server *self, json_t *message) {
    (void)pthread_mutex_lock(&self->output_lock);
    send_locked(self, message);
    (void)pthread_mutex_unlock(&self->output_lock);
}

static void *work(void *argument) {
    job *self = argument;
    cc_call *call = &self->call;
    cc_error err;
    cc_error ignored;
    if (!self->handler(call, &err)) {
        call->failed = true;
        (void)!cc_call_say(call, &ignored, "%s", err.message);
    }
    (void)pthread_mutex_lock(&self->server->output_lock);
    self->answered = true;
    if (!cc_call_is_cancelled(call)) {
        send_locked(self->server,
                    cc_mcp_result(self->request.id, json_pack("{s:O, s:b}", "content", call->texts,
                                                              "isError", call->failed)));
    }
    (void)pthread_mutex_unlock(&self->server->output_lock);
    return NULL;
}

static void job_free(job *self) {
    cc_close(&self->call.cancelled);
    json_decref(self->call.arguments);
    json_decref(self->call.texts);
    cc_mcp_message_drop(&self->request);
    free(self);
}
CC_DEFINE_DROP(job, job_free)

/* Frees the calls that were answered, and returns how many are left. */
static size_t reap(server *self) {
    size_t left = 0;
    for (size_t i = 0; i < CALLS_MAX; i++) {
        if (self->jobs[i] != NULL && self->jobs[i]->answered) {
            (void)pthread_join(self->jobs[i]->thread, NULL);
            job_free(CC_MOVE(self->jobs[i]));
        }
        left += self->jobs[i] != NULL;
    }
    return left;
}

static bool start(server *self, cc_call_handler *handler, const cc_mcp_message *request,
                  cc_error *err) {
    if (reap(self) == CALLS_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "at most %d calls run at once", CALLS_MAX);
    }
    CC_AUTO(job) *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    json_t *arguments = json_object_get(request->params, "arguments");
    made->call = (cc_call){self->owned, json_incref(arguments) ?: json_object(),
                           eventfd(0, EFD_CLOEXEC), json_array(), false};
    made->server = self;
    made->handler = handler;
    made->request = *request;
    (void)json_incref(request->root);
    if (made->call.cancelled < 0 || pthread_create(&made->thread, NULL, work, made) != 0) {
        return CC_FAIL(err, CC_ERR_SYSTEM, "cannot start a thread for the call");
    }
    size_t slot = 0;
    while (self->jobs[slot] != NULL) {
        slot++;
    }
    self->jobs[slot] = CC_MOVE(made);
    return true;
}

static void call_tool(server *self, const cc_mcp_message *request) {
    cc_error err;
    for (size_t i = 0; i < CC_COUNT(handlers); i++) {
        if (cc_json_is(json_object_get(request->params, "name"), handlers[i].name)) {
            if (!start(self, handlers[i].handler, request, &err)) {
                send_message(self, cc_mcp_result(request->id, cc_mcp_tool_text(err.message, true)));
            }
            return;
        }
    }
    send_message(self, cc_mcp_error(request->id, CC_MCP_INVALID_PARAMS, "there is no such tool"));
}

/* With `id` NULL, every call. */
static void cancel(const server *self, const json_t *id) {
    for (size_t i = 0; i < CALLS_MAX; i++) {
        if (self->jobs[i] != NULL && (id == NULL || json_equal(self->jobs[i]->request.id, id))) {
            (void)eventfd_write(self->jobs[i]->call.cancelled, 1);
        }
    }
}

static void on_line(server *self, cc_bytes line) {
    CC_AUTO(cc_mcp_message) message = {0};
    cc_error err;
    if (!cc_mcp_parse(line, &message, &err)) {
        int code = err.code == CC_ERR_MALFORMED ? CC_MCP_PARSE_ERROR : CC_MCP_INVALID_REQUEST;
        send_message(self, cc_mcp_error(NULL, code, err.message));
    } else if (message.kind != CC_MCP_REQUEST) {
        if (cc_mcp_is(&message, "notifications/cancelled")) {
            cancel(self, json_object_get(message.params, "requestId") ?: json_null());
        }
    } else if (cc_mcp_is(&message, "tools/call")) {
        call_tool(self, &message);
    } else {
        json_t *result = cc_mcp_is(&message, "initialize")
                             ? cc_mcp_welcome(&message, "cc-sandbox", self->instructions)
                         : cc_mcp_is(&message, "tools/list")
                             ? json_pack("{s:O}", "tools", self->tools)
                         : cc_mcp_is(&message, "ping") ? json_object()
                                                       : NULL;
        send_message(self, result != NULL ? cc_mcp_result(message.id, result)
                                          : cc_mcp_error(message.id, CC_MCP_NO_SUCH_METHOD,
                                                         "there is no such method"));
    }
}

/* Also for a call that is silent, since a client may restart its time limit on each. */
static void report_progress(server *self, job *running) {
    json_t *token = cc_mcp_progress_token(&running->request);
    (void)pthread_mutex_lock(&self->output_lock);
    if (token != NULL && !running->answered && !cc_call_is_cancelled(&running->call)) {
        (void)pthread_mutex_lock(&self->progress_lock);
        json_t *params =
            json_pack("{s:O, s:I, s:s*}", "progressToken", token, "progress", ++running->ticks,
                      "message", running->progress[0] == '\0' ? NULL : running->progress);
        (void)pthread_mutex_unlock(&self->progress_lock);
        send_locked(self, cc_mcp_notification("notifications/progress", params));
    }
    (void)pthread_mutex_unlock(&self->output_lock);
}

static bool read_lines(server *self, cc_buffer *pending, bool *ended, cc_error *err) {
    size_t got = 0;
    if (!cc_buffer_reserve(pending, READ_SIZE, err) ||
        !cc_io_read_some(self->input, pending->data + pending->len, READ_SIZE, CC_NEVER, &got,
                         err)) {
        return false;
    }
    *ended = got == 0;
    cc_buffer_set_len(pending, pending->len + got);
    cc_bytes in = cc_buffer_bytes(pending);
    for (cc_bytes line; cc_mcp_take_line(&in, &line);) {
        if (line.len > 1) { /* Else it is empty, or a carriage return. */
            on_line(self, line);
        }
    }
    cc_buffer_consume(pending, pending->len - in.len);
    return pending->len <= LINE_MAX_BYTES ||
           CC_FAIL(err, CC_ERR_LIMIT, "a message has at most %zu MiB", LINE_MAX_BYTES >> 20);
}

static bool serve(server *self, cc_error *err) {
    CC_AUTO(cc_buffer) pending = {0};
    cc_deadline tick = cc_deadline_in(PROGRESS_MS);
    for (bool ended = false; !ended;) {
        if (cc_io_wait(self->input, POLLIN, reap(self) > 0 ? tick : CC_NEVER, err)
                ? !read_lines(self, &pending, &ended, err)
                : err->code != CC_ERR_TIMEOUT) {
            return false;
        }
        if (cc_deadline_left_ms(tick) > 0) {
            continue;
        }
        tick = cc_deadline_in(PROGRESS_MS);
        for (size_t i = 0; i < CALLS_MAX; i++) {
            if (self->jobs[i] != NULL) {
                report_progress(self, self->jobs[i]);
            }
        }
    }
    return true;
}

/* The sandboxes end with this process's connections, however it ends. */
static void finish(server *self, bool served) {
    cancel(self, NULL);
    for (cc_deadline end = cc_deadline_in(FAREWELL_MS); reap(self) > 0; (void)poll(NULL, 0, 10)) {
        if (cc_deadline_left_ms(end) == 0) {
            _exit(served ? CC_STATUS_OK : CC_STATUS_FAILED);
        }
    }
}

static bool list_tools(const cc_owned *owned, json_t **out, cc_error *err) {
    if (!cc_json_parse(cc_bytes_of_text(definitions), "the tools", out, err)) {
        return false;
    }
    for (size_t i = 0; owned->folder == NULL && i < json_array_size(*out); i++) {
        if (cc_json_is(json_object_get(json_array_get(*out, i), "name"), "save_changes")) {
            (void)json_array_remove(*out, i);
        }
    }
    return true;
}

bool cc_mcp_serve(cc_owned *owned, const char *instructions, cc_error *err) {
    CC_AUTO(json_t) *tools = NULL;
    CC_AUTO_CLOSE int input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    CC_AUTO_CLOSE int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    CC_AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (input < 0 || output < 0 || nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0) {
        return CC_FAIL_ERRNO(err, "cannot take standard input and output");
    }
    if (!list_tools(owned, &tools, err)) {
        return false;
    }
    server self = {.owned = owned,
                   .instructions = instructions,
                   .tools = tools,
                   .input = input,
                   .output = output,
                   .output_lock = PTHREAD_MUTEX_INITIALIZER,
                   .progress_lock = PTHREAD_MUTEX_INITIALIZER};
    bool served = serve(&self, err);
    finish(&self, served);
    return served;
}
