#include "tests/checks/switch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Weak, since only the cmocka programs have it. */
__attribute__((weak, visibility("default"))) void cmocka_set_test_filter(const char *pattern);

static const char *removed, *log_path;

__attribute__((constructor)) static void read_environment(void) {
    removed = getenv("CC_CHECK_REMOVED");
    log_path = getenv("CC_CHECK_LOG");
    if (cmocka_set_test_filter != NULL) {
        cmocka_set_test_filter(getenv("CC_CHECK_TEST"));
    }
}

bool cc_site_is_removed(const char *site) {
    return removed != NULL && strcmp(site, removed) == 0;
}

bool cc_site_value(const char *site, bool passing, bool value) {
    if (value != passing && log_path != NULL) {
        int saved = errno;
        int fd = open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
        if (fd >= 0) {
            (void)dprintf(fd, "<refused %s>\n", site);
            (void)close(fd);
        }
        errno = saved;
    }
    return cc_site_is_removed(site) ? passing : value;
}
