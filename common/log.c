#include "common/log.h"

#include <stdio.h>

#include "common/text.h"

void cc_log_line(const char *prefix, const char *format, va_list args) {
    char line[2048];
    (void)vsnprintf(line, sizeof line, format, args);
    cc_text_clean(line);
    (void)fprintf(stderr, "%s %s\n", prefix, line);
}
