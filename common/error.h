/* Filling a cc_error. Messages are cut to fit and cleaned by cc_text_clean(). */
#ifndef CC_COMMON_ERROR_H
#define CC_COMMON_ERROR_H

#include <cc/error.h>
#include <stdbool.h>

/* Macros, so that static analysis sees the `false`. Each is (err, [code,] format, ...). */
#define CC_FAIL(err, ...) (cc_error_set((err), __VA_ARGS__), false)
#define CC_FAIL_ERRNO(err, ...) (cc_error_set_errno((err), __VA_ARGS__), false)
#define CC_FAIL_CONTEXT(err, ...) (cc_error_prepend((err), __VA_ARGS__), false)
#define CC_FAIL_MEMORY(err) CC_FAIL((err), CC_ERR_SYSTEM, "out of memory")

/* The arguments may include err->message itself. */
__attribute__((format(printf, 3, 4))) void cc_error_set(cc_error *err, cc_code code,
                                                        const char *format, ...);

/* Appends ": strerror(errno)". The code is CC_ERR_NOT_FOUND for ENOENT, else CC_ERR_SYSTEM. */
__attribute__((format(printf, 2, 3))) void cc_error_set_errno(cc_error *err, const char *format,
                                                              ...);

/* Puts "context: " before the message and keeps the code. */
__attribute__((format(printf, 2, 3))) void cc_error_prepend(cc_error *err, const char *format, ...);

#endif
