#include "host/image/progress.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"

#define PREFIX "cc-sandbox:"
#define TERMINAL_INTERVAL_MS 100
#define LOG_INTERVAL_MS 10000
#define MIB 1048576.0

void cc_progress_bytes(cc_progress *progress, const char *stage, uint64_t done, uint64_t total) {
    bool is_new = strcmp(stage, progress->stage) != 0;
    bool closes_line = progress->line_is_open && done == total;
    if (progress->quiet || (!is_new && !closes_line && cc_deadline_left_ms(progress->next) > 0)) {
        return;
    }
    if (is_new) {
        cc_progress_drop(progress);
        (void)snprintf(progress->stage, sizeof progress->stage, "%s", stage);
    }
    char of[32] = "";
    if (total > 0) {
        (void)snprintf(of, sizeof of, " of %.1f", (double)total / MIB);
    }
    bool terminal = isatty(STDERR_FILENO);
    (void)fprintf(stderr, "%s" PREFIX " %s: %.1f%s MiB%s", terminal ? "\r" : "", stage,
                  (double)done / MIB, of, terminal ? "" : "\n");
    progress->line_is_open = terminal;
    progress->next = cc_deadline_in(terminal ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS);
}

void cc_progress_say(cc_progress *progress, const char *format, ...) {
    if (!progress->quiet) {
        cc_progress_drop(progress);
        va_list args;
        va_start(args, format);
        cc_log_line(PREFIX, format, args);
        va_end(args);
    }
}

void cc_progress_drop(cc_progress *progress) {
    if (progress->line_is_open) {
        (void)fputc('\n', stderr);
    }
    progress->line_is_open = false;
}
