#include "host/cli/input.h"

#include <poll.h>
#include <termios.h>

#include "common/io.h"
#include "host/cli/cli.h"

#define TERMINAL_LINE_MAX 4096
#define PASTE_MS 200

static bool ask(const char *what, struct termios settings, cc_buffer *value, cc_error *err) {
    struct termios quiet = settings;
    quiet.c_lflag = (quiet.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
    if (tcsetattr(STDIN_FILENO, TCSAFLUSH, &quiet) != 0) {
        return CC_FAIL_ERRNO(err, "cannot hide what is typed");
    }
    cc_say("type the value of %s, then Enter", what);
    size_t got = 0;
    bool read = cc_buffer_reserve(value, TERMINAL_LINE_MAX, err) &&
                cc_io_read_some(STDIN_FILENO, value->data, TERMINAL_LINE_MAX, CC_NEVER, &got, err);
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

bool cc_input_secret(const char *what, size_t max, cc_buffer *out, cc_error *err) {
    struct termios settings;
    return tcgetattr(STDIN_FILENO, &settings) == 0
               ? ask(what, settings, out, err)
               : cc_io_read_all(STDIN_FILENO, max, CC_NEVER, out, err);
}
