#include "host/image/tool.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "common/io.h"
#include "common/pipe.h"
#include "common/spawn.h"

#define OUTPUT_MAX 65536
#define TIMEOUT_MS 3600000

bool cc_tool_find(const char *name, const char *package, cc_path *out, cc_error *err) {
    const char *path = getenv("PATH");
    CC_AUTO(cc_buffer) folders = {0};
    if (!cc_buffer_printf(&folders, err, "%s:/usr/bin:/usr/sbin:/sbin", path != NULL ? path : "")) {
        return false;
    }
    char *rest = (char *)folders.data;
    for (const char *folder; (folder = strsep(&rest, ":")) != NULL;) {
        if (folder[0] == '/' && cc_path_format(out, err, "%s/%s", folder, name) &&
            access(out->text, X_OK) == 0) {
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_SYSTEM, "%s is missing: install %s", name, package);
}

int cc_tool_wait(pid_t pid) {
    int status = -1;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
    }
    return status;
}

bool cc_tool_run(char *const *argv, char *const *environment, cc_bytes input, cc_buffer *output,
                 bool *succeeded, cc_error *err) {
    CC_AUTO_CLOSE int its_input = -1;
    CC_AUTO_CLOSE int to_it = -1;
    CC_AUTO_CLOSE int from_it = -1;
    CC_AUTO_CLOSE int its_output = -1;
    pid_t pid = 0;
    if (!cc_pipe(0, &its_input, &to_it, err) || !cc_pipe(0, &from_it, &its_output, err) ||
        !cc_io_write_all(to_it, input, CC_NEVER, err) ||
        !cc_spawn_detached(argv, environment, "/", (int[]){its_input, its_output, its_output}, &pid,
                           err)) {
        return false;
    }
    cc_close(&to_it);
    cc_close(&its_output);
    bool ended = cc_io_read_all(from_it, OUTPUT_MAX, cc_deadline_in(TIMEOUT_MS), output, err);
    if (!ended) {
        (void)kill(pid, SIGKILL);
    }
    *succeeded = cc_tool_wait(pid) == 0;
    return ended || CC_FAIL_CONTEXT(err, "%s", argv[0]);
}
