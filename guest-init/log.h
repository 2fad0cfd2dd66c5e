/* The guest's one log is the kernel's. It has no console: only the broker can read it. */
#ifndef CC_GUEST_LOG_H
#define CC_GUEST_LOG_H

__attribute__((format(printf, 1, 2))) void cc_guest_log(const char *format, ...);

/* A read-only descriptor of the log as it is now, or -1. */
int cc_guest_log_open(void);

#endif
