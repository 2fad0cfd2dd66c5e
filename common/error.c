#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"

__attribute__((format(printf, 4, 0))) static void
compose(cc_error *err, cc_code code, const char *suffix, const char *format, va_list args) {
    cc_error next = {.code = code};
    (void)vsnprintf(next.message, sizeof next.message, format, args);
    if (suffix != NULL) {
        size_t used = strlen(next.message);
        size_t room = sizeof next.message - used;
        (void)snprintf(next.message + used, room, ": %.*s", (int)room, suffix);
    }
    cc_text_clean(next.message);
    *err = next;
}

void cc_error_set(cc_error *err, cc_code code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    compose(err, code, NULL, format, args);
    va_end(args);
}

void cc_error_set_errno(cc_error *err, const char *format, ...) {
    int cause = errno;
    char text[128];
    va_list args;
    va_start(args, format);
    compose(err, cause == ENOENT ? CC_ERR_NOT_FOUND : CC_ERR_SYSTEM,
            strerror_r(cause, text, sizeof text), format, args);
    va_end(args);
    errno = cause;
}

void cc_error_prepend(cc_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    compose(err, err->code, err->message, format, args);
    va_end(args);
}
