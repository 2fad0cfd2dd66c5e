/* Lines on standard error. */
#ifndef CC_COMMON_LOG_H
#define CC_COMMON_LOG_H

#include <stdarg.h>

/* Writes "PREFIX TEXT" as one line of at most 2 KiB, cleaned by cc_text_clean(). */
__attribute__((format(printf, 2, 0))) void cc_log_line(const char *prefix, const char *format,
                                                       va_list args);

#endif
