#include "guest-init/supervisor/transfer.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "common/frame.h"
#include "common/io.h"
#include "common/pipe.h"
#include "guest-init/supervisor/entry.h"

#define PIECE_SIZE ((size_t)256 << 10)

/* splice() lends pages through a pipe, and saves two copies of each byte. */
typedef struct {
    int out;
    int in;
} conduit;

static void conduit_drop(conduit *self) {
    cc_close(&self->out);
    cc_close(&self->in);
}

static bool conduit_open(conduit *self, cc_error *err) {
    if (!cc_pipe(0, &self->out, &self->in, err)) {
        return false;
    }
    (void)fcntl(self->in, F_SETPIPE_SZ, (int)PIECE_SIZE);
    /* Otherwise this worker would preempt cc-init for every 32 KiB that it is handed. */
    (void)sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    return true;
}

/* Moves up to `len` bytes into the empty pipe. Files of /proc, for one, have to be copied. */
static ssize_t conduit_fill(const conduit *self, int from, size_t len) {
    ssize_t count = splice(from, NULL, self->in, NULL, len, 0);
    if (count >= 0 || errno != EINVAL) {
        return count;
    }
    uint8_t data[PIPE_BUF];
    count = read(from, data, len < sizeof data ? len : sizeof data);
    return count <= 0 ? count : write(self->in, data, (size_t)count);
}

static bool conduit_empty(const conduit *self, int to, size_t len) {
    while (len > 0) {
        ssize_t count = splice(self->out, NULL, to, NULL, len, 0);
        if (count <= 0) {
            return false;
        }
        len -= (size_t)count;
    }
    return true;
}

/* Looks before it opens, since opening a FIFO or a device may block or do something. */
static bool open_regular(cc_job *job, int flags, int *out, cc_error *err) {
    const char *path = job->path.text;
    CC_AUTO_CLOSE int found = cc_job_open(AT_FDCWD, path, O_PATH);
    struct stat status;
    if (found >= 0 && fstat(found, &status) == 0 && !S_ISREG(status.st_mode)) {
        return CC_FAIL(err, CC_ERR_USAGE, "%.300s is %s", path,
                       S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
    }
    *out = cc_job_open(AT_FDCWD, path, flags | O_NOCTTY);
    return *out >= 0 || CC_JOB_FAIL(job, err, "open", path);
}

static bool send_contents(cc_job *job, int fd, uint64_t left, cc_error *err) {
    CC_AUTO(conduit) pipe = {-1, -1};
    if (!conduit_open(&pipe, err)) {
        return false;
    }
    while (left > 0) {
        ssize_t count = conduit_fill(&pipe, fd, left < PIECE_SIZE ? left : PIECE_SIZE);
        if (count <= 0) {
            return count == 0 || CC_JOB_FAIL(job, err, "read", job->path.text);
        }
        uint8_t header[CC_FRAME_HEADER_SIZE] = {CC_CALL_DATA};
        cc_store_be(header + 1, 4, (uint64_t)count);
        if (!cc_buffer_append(&job->outbound, CC_BYTES_OF(header), err) ||
            !cc_job_flush(job, err) || !conduit_empty(&pipe, job->stream, (size_t)count)) {
            _exit(1); /* In the middle of a frame, an error would be read as the file's bytes. */
        }
        left -= (uint64_t)count;
    }
    return true;
}

bool cc_transfer_read(cc_job *job, cc_error *err) {
    CC_AUTO_CLOSE int fd = -1;
    struct stat status;
    if (!open_regular(job, O_RDONLY, &fd, err)) {
        return false;
    }
    /* The files of /proc and /sys have no blocks, and their sizes mean nothing. */
    bool sized = fstat(fd, &status) == 0 && status.st_blocks > 0;
    return cc_job_queue(job, CC_CALL_RESULT,
                        json_pack("{s:o*}", "size", sized ? json_integer(status.st_size) : NULL),
                        err) &&
           send_contents(job, fd, sized ? (uint64_t)status.st_size : UINT64_MAX, err) &&
           cc_job_queue(job, CC_CALL_END, NULL, err);
}

static bool receive_piece(cc_job *job, const conduit *pipe, int fd, size_t len, cc_error *err) {
    while (len > 0) {
        ssize_t count = conduit_fill(pipe, job->stream, len);
        if (count <= 0) {
            return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the upload broke off");
        }
        if (!conduit_empty(pipe, fd, (size_t)count)) {
            return CC_JOB_FAIL(job, err, "write", job->path.text);
        }
        len -= (size_t)count;
    }
    return true;
}

static bool receive_contents(cc_job *job, int fd, cc_error *err) {
    CC_AUTO(conduit) pipe = {-1, -1};
    if (!conduit_open(&pipe, err)) {
        return false;
    }
    for (;;) {
        uint8_t header[CC_FRAME_HEADER_SIZE];
        cc_bytes in = CC_BYTES_OF(header);
        uint8_t type = 0;
        uint32_t len = 0;
        if (!cc_io_read_exact(job->stream, header, sizeof header, CC_NEVER, err) ||
            !cc_read_u8(&in, "type", &type, err) || !cc_read_be32(&in, "length", &len, err)) {
            return false;
        }
        if (type != CC_CALL_DATA) {
            return type == CC_CALL_END || CC_FAIL(err, CC_ERR_MALFORMED, "an upload is only data");
        }
        if (!receive_piece(job, &pipe, fd, len, err)) {
            return false;
        }
    }
}

bool cc_transfer_write(cc_job *job, cc_error *err) {
    CC_AUTO_CLOSE int folder = -1;
    CC_AUTO_CLOSE int fd = -1;
    if (!cc_job_open_parent(job, job->path.text, true, &folder, err) ||
        !open_regular(job, O_WRONLY | O_CREAT | O_TRUNC, &fd, err)) {
        return false;
    }
    if (fchown(fd, job->account.uid, job->account.gid) != 0) {
        return CC_JOB_FAIL(job, err, "set the owner of", job->path.text);
    }
    return cc_entry_set_metadata(job, fd, json_object_get(job->request, "metadata"), err) &&
           cc_job_queue(job, CC_CALL_RESULT,
                        json_pack("{s:o}", "path", cc_entry_text(job->path.text)), err) &&
           cc_job_flush(job, err) && receive_contents(job, fd, err) &&
           cc_job_queue(job, CC_CALL_END, NULL, err);
}
