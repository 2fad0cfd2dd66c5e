#include "host/cli/question.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <termios.h>

#include "common/io.h"
#include "common/openssl.h"
#include "host/cli/approval.h"

#define ARGUMENTS_MAX 8192
#define CODES 1000000
#define TRIES 3
#define GLANCE_MS 100
#define LINE_SIZE 16
#define ESCAPE '\033'
#define INTERRUPT '\003'
#define END_OF_INPUT '\004'
#define ERASE '\177'

/* Undoes what could hide or change the text that follows (ECMA-48, and xterm's control sequences).
 */
static const char plain_screen[] =
    "\030\033\\"                /* An unfinished sequence or string. */
    "\033[4i\033[?2026l"        /* Output that goes to a printer, or is held back. */
    "\033[?1047l"               /* The alternate screen, where nobody can scroll back. */
    "\033[?69l\0337\033[r\0338" /* Margins. */
    "\033[0m\033(B\017"         /* Concealed text, and other character sets. */
    "\033]104\033\\\033]110\033\\\033]111\033\\" /* Colours that were redefined. */
    "\033[4l\033[?7h\033[?25h" /* Insertion, lines that do not wrap, a hidden cursor. */
    "\r\n\033[J";

bool cc_question_is_possible(void) {
    struct stat output;
    return isatty(STDERR_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp() &&
           fstat(STDOUT_FILENO, &output) == 0 &&
           (S_ISCHR(output.st_mode) || S_ISREG(output.st_mode));
}

bool cc_question_fits(const json_t *approval) {
    return strlen(cc_json_text(approval, "arguments")) <= ARGUMENTS_MAX;
}

static void say(const char *text) {
    cc_error ignored;
    bool said = cc_io_write_all(STDERR_FILENO, cc_bytes_of_text(text), CC_NEVER, &ignored);
    (void)said; /* A code that nobody saw cannot be typed. */
}

typedef struct {
    bool (*matters)(void *);
    void *context;
} keyboard;

/* False at the end of the question. */
static bool read_key(const keyboard *self, char *key) {
    while (self->matters(self->context)) {
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, GLANCE_MS) > 0) {
            return read(STDIN_FILENO, key, 1) == 1;
        }
    }
    return false;
}

/* A terminal that the workload has asked to may report the mouse and the focus, as ESC [ ... FINAL.
 */
static bool read_typed_key(const keyboard *self, char *key) {
    bool read = read_key(self, key);
    while (read && *key == ESCAPE) {
        read = read_key(self, key);
        if (read && *key == '[') {
            do {
                read = read_key(self, key);
            } while (read && *key >= ' ' && *key < '@');
            read = read && read_key(self, key);
        }
    }
    return read;
}

/* Ctrl-C is "n". */
static bool read_line(const keyboard *self, char line[LINE_SIZE]) {
    size_t len = 0;
    for (char key; read_typed_key(self, &key) && key != END_OF_INPUT;) {
        if (key == INTERRUPT) {
            (void)snprintf(line, LINE_SIZE, "n");
            return true;
        }
        if ((key == '\r' || key == '\n') && len > 0) {
            line[len] = '\0';
            return true;
        }
        if ((key == ERASE || key == '\b') && len > 0) {
            len--;
            say("\b \b");
        } else if (key > ' ' && key < ERASE && len < LINE_SIZE - 1) {
            line[len++] = key;
            say((char[]){key, '\0'});
        }
    }
    return false;
}

static cc_answer read_answer(const keyboard *self, const char *code) {
    for (int i = 0; i < TRIES; i++) {
        char line[LINE_SIZE];
        say("cc-sandbox: type ");
        say(code);
        say(" to approve or n to deny, then Enter: ");
        bool answered = read_line(self, line);
        say("\r\n");
        if (!answered) {
            break;
        }
        if (strcmp(line, code) == 0) {
            return CC_ANSWER_APPROVE;
        }
        if (strcasecmp(line, "n") == 0 || strcasecmp(line, "no") == 0) {
            return CC_ANSWER_DENY;
        }
    }
    return CC_ANSWER_NONE;
}

bool cc_question_ask(const json_t *approval, bool (*matters)(void *), void *context, cc_answer *out,
                     cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    uint64_t random = 0;
    struct termios before;
    if (!cc_random((uint8_t *)&random, sizeof random, err) ||
        !cc_buffer_printf(&text, err, "%scc-sandbox: a call waits for your approval\r\n",
                          plain_screen) ||
        !cc_approval_format(approval, "\r\n", &text, err)) {
        return false;
    }
    if (tcgetattr(STDIN_FILENO, &before) != 0) {
        return CC_FAIL_ERRNO(err, "cannot use the terminal");
    }
    struct termios raw = before;
    cfmakeraw(&raw);
    if (tcsetattr(STDIN_FILENO, TCSAFLUSH, &raw) != 0) {
        return CC_FAIL_ERRNO(err, "cannot use the terminal");
    }
    char code[LINE_SIZE];
    (void)snprintf(code, sizeof code, "%06u", (unsigned)(random % CODES));
    say(cc_buffer_text(&text));
    *out = read_answer(&(keyboard){matters, context}, code);
    (void)tcsetattr(STDIN_FILENO, TCSAFLUSH, &before);
    return true;
}
