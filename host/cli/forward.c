#include "host/cli/forward.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "common/base64.h"
#include "common/io.h"
#include "host/cli/cli.h"
#include "host/cli/prompter.h"

#define RPC "/process.Process/"
#define CHUNK_MAX ((size_t)512 << 10)

typedef struct {
    cc_client *client;
    pthread_t thread;
    bool running;
} worker;

struct cc_forwarder {
    const cc_session *session;
    json_int_t pid;
    bool terminal;
    bool raw;
    struct termios saved;
    int stop; /* Readable when the threads should end. */
    int signals;
    sigset_t mask_before;
    atomic_bool lost_input;
    worker input;
    worker control;
    cc_prompter *prompter;
};

json_t *cc_terminal_size(void) {
    struct winsize size = {0};
    bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
    return json_pack("{s:i, s:i}", "cols", known ? size.ws_col : 80, "rows",
                     known ? size.ws_row : 24);
}

/* False when told to stop, or when `fd` is not readable in time. */
static bool await_input(const cc_forwarder *self, int fd, int timeout_ms) {
    struct pollfd polled[] = {{self->stop, POLLIN, 0}, {fd, POLLIN, 0}};
    return TEMP_FAILURE_RETRY(poll(polled, CC_COUNT(polled), timeout_ms)) > 0 &&
           polled[0].revents == 0;
}

static bool read_at_hand(const cc_forwarder *self, cc_buffer *chunk, bool *ended, cc_error *err) {
    while (!*ended && chunk->len < CHUNK_MAX && await_input(self, STDIN_FILENO, 0)) {
        ssize_t count = read(STDIN_FILENO, chunk->data + chunk->len, CHUNK_MAX - chunk->len);
        if (count < 0 && errno != EAGAIN && errno != EINTR && errno != EBADF) {
            return CC_FAIL_ERRNO(err, "cannot read standard input");
        }
        *ended = count == 0 || (count < 0 && errno == EBADF); /* As nohup leaves it. */
        cc_buffer_set_len(chunk, chunk->len + (count > 0 ? (size_t)count : 0));
    }
    return true;
}

/* Waits for input, then takes all that is at hand: each chunk costs a round trip to the guest. */
static bool read_chunk(const cc_forwarder *self, cc_buffer *chunk, bool *ended, cc_error *err) {
    cc_buffer_set_len(chunk, 0);
    if (!cc_buffer_reserve(chunk, CHUNK_MAX, err)) {
        return false;
    }
    *ended = !await_input(self, STDIN_FILENO, -1);
    cc_prompter_enter(self->prompter);
    bool read = read_at_hand(self, chunk, ended, err);
    cc_prompter_leave(self->prompter);
    return read;
}

bool cc_forwarder_output(cc_forwarder *forwarder, int fd, cc_bytes data, cc_error *err) {
    cc_prompter_enter(forwarder->prompter);
    bool written = cc_io_write_all(fd, data, CC_NEVER, err);
    cc_prompter_leave(forwarder->prompter);
    return written;
}

static bool send_chunk(const cc_forwarder *self, cc_bytes chunk, cc_error *err) {
    CC_AUTO(cc_buffer) body = {0};
    CC_AUTO(cc_buffer) reply = {0};
    if (!cc_buffer_reserve(&body, 2 * chunk.len, err) ||
        !cc_buffer_printf(&body, err, "{\"process\":{\"pid\":%lld},\"input\":{\"%s\":\"", self->pid,
                          self->terminal ? "pty" : "stdin") ||
        !cc_base64_encode(chunk, &body, err) || !cc_buffer_printf(&body, err, "\"}}")) {
        return false;
    }
    cc_http_request request = {"POST", RPC "SendInput", .body = cc_buffer_bytes(&body)};
    return cc_client_send(self->input.client, &request, cc_collect_body, &reply, err);
}

static bool copy_input(const cc_forwarder *self, cc_error *err) {
    CC_AUTO(cc_buffer) chunk = {0};
    bool in_line = false;
    for (bool ended = false; !ended;) {
        if (!read_chunk(self, &chunk, &ended, err) ||
            (chunk.len > 0 && !send_chunk(self, cc_buffer_bytes(&chunk), err))) {
            return false;
        }
        in_line = chunk.len > 0 ? chunk.data[chunk.len - 1] != '\n' : in_line;
    }
    /* A terminal cannot be half closed; Ctrl-D ends its input, once any open line is sent. */
    return self->terminal
               ? send_chunk(self, cc_bytes_of_text(in_line ? "\x04\x04" : "\x04"), err)
               : cc_client_call(self->input.client, "POST", RPC "CloseStdin", NULL,
                                json_pack("{s:{s:I}}", "process", "pid", self->pid), NULL, err);
}

/* Whether a failed call matters: not if the command has ended, or takes no more input, or the
 * whole sandbox has ended, which the main thread reports. */
static bool matters(const cc_forwarder *self, cc_client *client, const cc_error *cause) {
    cc_error ignored;
    return cause->code != CC_ERR_NOT_FOUND && cause->code != CC_ERR_CONFLICT &&
           !cc_io_wait(self->stop, POLLIN, cc_deadline_in(0), &ignored) &&
           cc_client_call(client, "GET", "/sandboxes/%s/attestation", self->session->id, NULL, NULL,
                          &ignored);
}

static bool send_signal(const cc_forwarder *self, cc_client *client, int number, cc_error *err) {
    if (number == SIGWINCH) {
        return !self->terminal ||
               cc_client_call(client, "POST", RPC "Update", NULL,
                              json_pack("{s:{s:I}, s:{s:o}}", "process", "pid", self->pid, "pty",
                                        "size", cc_terminal_size()),
                              NULL, err);
    }
    return cc_session_signal(client, self->pid, number, err);
}

static void kill_command(const cc_forwarder *self, cc_client *client) {
    cc_error err;
    if (!send_signal(self, client, SIGKILL, &err) && err.code != CC_ERR_NOT_FOUND &&
        self->session->anchor != NULL) {
        cc_session_kill(self->session, client);
    }
}

static void *forward_input(void *argument) {
    cc_forwarder *self = argument;
    cc_error err;
    if (!copy_input(self, &err) && matters(self, self->input.client, &err)) {
        cc_say("%s", err.message);
        self->lost_input = true;
        kill_command(self, self->input.client); /* Rather than end its input early. */
    }
    return NULL;
}

static void *forward_signals(void *argument) {
    cc_forwarder *self = argument;
    struct signalfd_siginfo info;
    while (await_input(self, self->signals, -1) && read(self->signals, &info, sizeof info) > 0) {
        cc_error err;
        if (info.ssi_signo != SIGWINCH) {
            cc_prompter_dismiss(self->prompter); /* Or the command's end could go unseen. */
        }
        if (!send_signal(self, self->control.client, (int)info.ssi_signo, &err) &&
            matters(self, self->control.client, &err)) {
            cc_say("cannot pass a signal on: %s", err.message);
            kill_command(self, self->control.client);
        }
    }
    return NULL;
}

static bool take_signals(cc_forwarder *self, cc_error *err) {
    static const int forwarded[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH};
    sigset_t set;
    (void)sigemptyset(&set);
    for (size_t i = 0; i < CC_COUNT(forwarded); i++) {
        struct sigaction current = {0};
        (void)sigaction(forwarded[i], NULL, &current);
        if (forwarded[i] != SIGHUP || current.sa_handler != SIG_IGN) { /* As nohup leaves it. */
            (void)sigaddset(&set, forwarded[i]);
        }
    }
    self->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    self->stop = eventfd(0, EFD_CLOEXEC);
    return (self->signals >= 0 && self->stop >= 0 && pthread_sigmask(SIG_BLOCK, &set, NULL) == 0) ||
           CC_FAIL_ERRNO(err, "cannot take over signals");
}

static bool start_worker(cc_forwarder *self, worker *which, void *(*work)(void *), cc_error *err) {
    if (!cc_session_client(self->session, &which->client, err)) {
        return false;
    }
    cc_client_give_up_on(which->client, self->stop);
    errno = pthread_create(&which->thread, NULL, work, self);
    which->running = errno == 0;
    return which->running || CC_FAIL_ERRNO(err, "cannot start a thread");
}

bool cc_forwarder_start(const cc_session *session, json_int_t pid, bool terminal,
                        cc_forwarder **out, cc_error *err) {
    cc_forwarder *self = malloc(sizeof *self);
    if (self == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *self = (cc_forwarder){
        .session = session, .pid = pid, .terminal = terminal, .stop = -1, .signals = -1};
    (void)pthread_sigmask(SIG_BLOCK, NULL, &self->mask_before);
    if (terminal && tcgetattr(STDIN_FILENO, &self->saved) == 0) {
        struct termios raw = self->saved;
        cfmakeraw(&raw);
        self->raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
    }
    if (!take_signals(self, err) ||
        !cc_prompter_start(session->id, self->stop, &self->prompter, err) ||
        !start_worker(self, &self->input, forward_input, err) ||
        !start_worker(self, &self->control, forward_signals, err)) {
        (void)cc_forwarder_finish(self, true);
        return false;
    }
    *out = self;
    return true;
}

static void join(worker *which) {
    if (which->running) {
        (void)pthread_join(which->thread, NULL);
    }
    cc_client_free(which->client);
}

bool cc_forwarder_finish(cc_forwarder *forwarder, bool abandon) {
    (void)eventfd_write(forwarder->stop, 1);
    join(&forwarder->input);
    join(&forwarder->control);
    cc_prompter_free(forwarder->prompter);
    if (forwarder->raw) {
        (void)tcsetattr(STDIN_FILENO, TCSADRAIN, &forwarder->saved);
    }
    /* Signals that came too late for the command are not for this process either. */
    for (struct signalfd_siginfo info; read(forwarder->signals, &info, sizeof info) > 0;) {
    }
    (void)pthread_sigmask(SIG_SETMASK, &forwarder->mask_before, NULL);
    if (abandon) {
        kill_command(forwarder, forwarder->session->client);
    }
    bool whole = !forwarder->lost_input;
    cc_close(&forwarder->stop);
    cc_close(&forwarder->signals);
    free(forwarder);
    return whole;
}
