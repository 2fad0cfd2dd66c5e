#include "guest-init/supervisor/watch.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>

#include "common/frame.h"
#include "common/handoff.h"
#include "common/io.h"
#include "guest-init/supervisor/entry.h"
#include "guest-init/supervisor/folder.h"

#define KEPT_MAX ((size_t)2 << 20)
#define CHANGES                                                                                    \
    (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF |     \
     IN_EXCL_UNLINK)

typedef struct {
    cc_job *job;
    int inotify;
    int top;         /* The watch descriptor of the folder that was named. */
    json_t *folders; /* The path of each watch descriptor, which need not be UTF-8. */
    bool recursive;
    bool with_entries;
    bool begun;
} watch;

static void watch_drop(watch *self) {
    cc_close(&self->inotify);
    json_decref(self->folders);
}

typedef struct {
    char text[12];
} folder_key;

static folder_key key_of(int descriptor) {
    folder_key key;
    (void)snprintf(key.text, sizeof key.text, "%d", descriptor);
    return key;
}

static bool report(watch *self, const char *path, const char *type, bool exists, cc_error *err) {
    cc_job *job = self->job;
    const char *name = path + strlen(job->path.text);
    name += name[0] == '/';
    CC_AUTO_CLOSE int folder = -1;
    json_t *entry = NULL;
    cc_error gone;
    if (self->with_entries && exists && cc_job_open_parent(job, path, false, &folder, &gone)) {
        (void)!cc_entry_describe(job, folder, path, &entry, &gone);
    }
    return cc_job_queue(job, CC_CALL_ITEM,
                        json_pack("{s:o, s:s, s:o*}", "name",
                                  cc_entry_text(name[0] == '\0' ? "." : name), "type", type,
                                  "entry", entry),
                        err);
}

static cc_folder_visit add_found;

static bool add_folder(watch *self, int folder, const char *path, cc_error *err) {
    int descriptor = inotify_add_watch(self->inotify, cc_fd_path_of(folder).text, CHANGES);
    if (descriptor < 0) {
        return errno == ENOSPC ? CC_FAIL(err, CC_ERR_LIMIT, "there are too many folders to watch")
                               : CC_JOB_FAIL(self->job, err, "watch", path);
    }
    self->top = self->top == 0 ? descriptor : self->top;
    if (json_object_set_new(self->folders, key_of(descriptor).text, json_string_nocheck(path)) !=
        0) {
        return CC_FAIL_MEMORY(err);
    }
    return !self->recursive || cc_folder_each(self->job, folder, path, add_found, self, err) ||
           err->code == CC_ERR_NOT_FOUND;
}

/* What a new folder holds by the time that it is watched was created unseen. */
static bool add_found(void *context, int folder, const char *path, bool is_folder, cc_error *err) {
    watch *self = context;
    CC_AUTO_CLOSE int inner = is_folder ? cc_folder_enter(folder, path) : -1;
    return (!self->begun || report(self, path, "CREATE", true, err)) &&
           (inner < 0 || add_folder(self, inner, path, err));
}

/* A folder that has moved may have left the tree. If not, it is added again by its new name. */
static void remove_tree(watch *self, const char *path) {
    size_t len = strlen(path);
    const char *key = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe(self->folders, next, key, value) {
        const char *other = json_string_value(value);
        if (strncmp(other, path, len) == 0 && (other[len] == '\0' || other[len] == '/')) {
            (void)inotify_rm_watch(self->inotify, (int)strtol(key, NULL, 10));
            (void)json_object_del(self->folders, key);
        }
    }
}

static bool follow_tree(watch *self, uint32_t mask, const char *path, cc_error *err) {
    if ((mask & IN_MOVED_FROM) != 0) {
        remove_tree(self, path);
    }
    CC_AUTO_CLOSE int folder = (mask & (IN_CREATE | IN_MOVED_TO)) == 0
                                   ? -1
                                   : cc_job_open(AT_FDCWD, path, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    return folder < 0 || add_folder(self, folder, path, err);
}

static bool on_event(watch *self, const struct inotify_event *event, cc_error *err) {
    static const struct {
        const char *type;
        uint32_t mask;
        bool exists;
    } kinds[] = {
        {"CREATE", IN_CREATE | IN_MOVED_TO, true},
        {"WRITE", IN_MODIFY, true},
        {"CHMOD", IN_ATTRIB, true},
        {"REMOVE", IN_DELETE | IN_DELETE_SELF, false},
        {"RENAME", IN_MOVED_FROM | IN_MOVE_SELF, false},
    };
    if ((event->mask & IN_Q_OVERFLOW) != 0) {
        return CC_FAIL(err, CC_ERR_LIMIT, "changes came faster than they were read; watch again");
    }
    if ((event->mask & IN_IGNORED) != 0) {
        (void)json_object_del(self->folders, key_of(event->wd).text);
    }
    const char *folder = json_string_value(json_object_get(self->folders, key_of(event->wd).text));
    /* A subfolder's own changes are also reported by the folder above it. */
    if (folder == NULL || (event->len == 0 && event->wd != self->top)) {
        return true;
    }
    cc_path path;
    if (!cc_path_format(&path, err, "%s%s%s", folder,
                        event->len > 0 && folder[1] != '\0' ? "/" : "",
                        event->len > 0 ? event->name : "")) {
        return false;
    }
    for (size_t i = 0; i < CC_COUNT(kinds); i++) {
        if ((event->mask & kinds[i].mask) != 0 &&
            !report(self, path.text, kinds[i].type, kinds[i].exists, err)) {
            return false;
        }
    }
    return !self->recursive || (event->mask & IN_ISDIR) == 0 ||
           follow_tree(self, event->mask, path.text, err);
}

/* Queues the events that are at hand. */
static bool collect(watch *self, cc_error *err) {
    _Alignas(struct inotify_event) uint8_t events[16 << 10];
    ssize_t len = read(self->inotify, events, sizeof events);
    for (ssize_t at = 0; at < len;) {
        const struct inotify_event *event = (const void *)(events + at);
        if (!on_event(self, event, err)) {
            return false;
        }
        at += (ssize_t)(sizeof *event + event->len);
    }
    return true;
}

static bool begin(cc_job *job, watch *self, cc_error *err) {
    *self = (watch){.job = job,
                    .inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
                    .folders = json_object(),
                    .recursive = json_is_true(json_object_get(job->request, "recursive")),
                    .with_entries = json_is_true(json_object_get(job->request, "entries"))};
    if (self->inotify < 0) {
        return CC_FAIL(err, CC_ERR_LIMIT, "the sandbox has too many watches; stop one");
    }
    CC_AUTO_CLOSE int folder = cc_job_open(AT_FDCWD, job->path.text, O_PATH | O_DIRECTORY);
    self->begun = folder < 0 ? CC_JOB_FAIL(job, err, "watch", job->path.text)
                             : add_folder(self, folder, job->path.text, err);
    return self->begun && cc_job_queue(job, CC_CALL_RESULT, json_object(), err) &&
           cc_job_flush(job, err);
}

bool cc_watch_stream(cc_job *job, cc_error *err) {
    CC_AUTO(watch) self = {.inotify = -1};
    bool going = begin(job, &self, err);
    while (going) {
        going = cc_io_wait(self.inotify, POLLIN, CC_NEVER, err) && collect(&self, err) &&
                cc_job_flush(job, err);
    }
    return false;
}

/* Takes the next stream as the job's, and starts its answer. */
static bool accept_poll(cc_job *job, cc_error *err) {
    uint8_t tag = 0;
    return cc_handoff_receive(CC_JOB_POLLS_FD, &tag, &job->stream, err) &&
           cc_frame_write(job->stream, CC_CALL_RESULT, cc_bytes_of_text("{}"), CC_NEVER, err);
}

bool cc_watch_keep(cc_job *job, cc_error *err) {
    CC_AUTO(watch) self = {.inotify = -1};
    if (!begin(job, &self, err)) {
        return false;
    }
    for (;;) {
        cc_close(&job->stream);
        struct pollfd polled[] = {{self.inotify, POLLIN, 0}, {CC_JOB_POLLS_FD, POLLIN, 0}};
        (void)poll(polled, CC_COUNT(polled), -1);
        cc_error ignored;
        if (!collect(&self, err) ||
            (job->outbound.len > KEPT_MAX &&
             !CC_FAIL(err, CC_ERR_LIMIT, "too many changes since the last poll; watch again"))) {
            (void)!accept_poll(job, &ignored); /* The next poll gets the error. */
            return false;
        }
        if (polled[1].revents != 0 && accept_poll(job, &ignored)) {
            (void)!(cc_job_queue(job, CC_CALL_END, NULL, err) && cc_job_flush(job, &ignored));
        } else if ((polled[1].revents & POLLHUP) != 0) {
            return true;
        }
    }
}
