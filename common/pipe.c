#include "common/pipe.h"

#include <fcntl.h>
#include <unistd.h>

bool cc_pipe(int flags, int *reader, int *writer, cc_error *err) {
    int ends[2];
    if (pipe2(ends, flags | O_CLOEXEC) != 0) {
        return CC_FAIL_ERRNO(err, "cannot make a pipe");
    }
    *reader = ends[0];
    *writer = ends[1];
    return true;
}
