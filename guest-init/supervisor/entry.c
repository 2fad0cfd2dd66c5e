#include "guest-init/supervisor/entry.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/text.h"

#define METADATA_PREFIX "user.e2b."
#define METADATA_MAX 8192 /* Of the names of a file's attributes, and of their values. */

json_t *cc_entry_text(const char *text) {
    json_t *exact = json_string(text);
    if (exact != NULL) {
        return exact;
    }
    char *cleaned = strdupa(text);
    cc_text_clean(cleaned);
    return json_string(cleaned);
}

cc_fd_path cc_fd_path_of(int fd) {
    cc_fd_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

static bool is_metadata(const char *attribute) {
    return strncmp(attribute, METADATA_PREFIX, strlen(METADATA_PREFIX)) == 0;
}

/* NULL if there is none. What is not text is left out. */
static json_t *read_metadata(int fd) {
    cc_fd_path path = cc_fd_path_of(fd);
    char names[METADATA_MAX] __attribute__((uninitialized));
    char value[METADATA_MAX] __attribute__((uninitialized));
    ssize_t len = listxattr(path.text, names, sizeof names);
    size_t room = sizeof value;
    CC_AUTO(json_t) *metadata = json_object();
    for (ssize_t at = 0; at < len && room > 0; at += (ssize_t)strlen(names + at) + 1) {
        ssize_t size = is_metadata(names + at) ? getxattr(path.text, names + at, value, room) : -1;
        if (size >= 0 && memchr(value, 0, (size_t)size) == NULL) {
            room -= (size_t)size;
            (void)json_object_set_new(metadata, names + at + strlen(METADATA_PREFIX),
                                      json_stringn(value, (size_t)size));
        }
    }
    return json_object_size(metadata) > 0 ? CC_MOVE(metadata) : NULL;
}

bool cc_entry_set_metadata(cc_job *job, int fd, json_t *metadata, cc_error *err) {
    char names[METADATA_MAX];
    ssize_t len = flistxattr(fd, names, sizeof names);
    for (ssize_t at = 0; at < len; at += (ssize_t)strlen(names + at) + 1) {
        if (is_metadata(names + at) && fremovexattr(fd, names + at) != 0) {
            return CC_JOB_FAIL(job, err, "clear the metadata of", job->path.text);
        }
    }
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (metadata, key, value) {
        cc_path name;
        if (!cc_path_format(&name, err, METADATA_PREFIX "%s", key)) {
            return false;
        }
        if (fsetxattr(fd, name.text, json_string_value(value), json_string_length(value), 0) != 0) {
            return CC_JOB_FAIL(job, err, "set the metadata of", job->path.text);
        }
    }
    return true;
}

/* Borrowed. A listing asks for the same few names again and again. */
static json_t *name_of(cc_job *job, char kind, unsigned id) {
    char key[16];
    (void)snprintf(key, sizeof key, "%c%u", kind, id);
    if (json_object_get(job->names, key) == NULL) {
        (void)json_object_set_new(
            job->names, key, kind == 'u' ? cc_account_user_name(id) : cc_account_group_name(id));
    }
    return json_object_get(job->names, key);
}

static json_t *read_link(int folder, const char *name) {
    char text[PATH_MAX] = "";
    return readlinkat(folder, name, text, sizeof text - 1) < 0 ? NULL : cc_entry_text(text);
}

bool cc_entry_describe(cc_job *job, int folder, const char *path, json_t **out, cc_error *err) {
    CC_AUTO_CLOSE int fd = cc_job_open(folder, cc_path_leaf(path), O_PATH | O_NOFOLLOW);
    struct stat own;
    if (fd < 0 || fstat(fd, &own) != 0) {
        return CC_JOB_FAIL(job, err, "find", path);
    }
    struct stat target = own;
    json_t *target_path = NULL;
    int described = fd;
    CC_AUTO_CLOSE int followed =
        S_ISLNK(own.st_mode) ? cc_job_open(folder, cc_path_leaf(path), O_PATH) : -1;
    if (followed >= 0 && fstat(followed, &target) == 0) {
        target_path = read_link(AT_FDCWD, cc_fd_path_of(followed).text);
        described = followed;
    } else if (S_ISLNK(own.st_mode)) {
        target_path = read_link(fd, "");
    }
    return cc_json_pack(out, err, "{s:o, s:i, s:i, s:I, s:I, s:I, s:O, s:O, s:o*, s:o*}", "path",
                        cc_entry_text(path), "mode", own.st_mode, "target_mode", target.st_mode,
                        "size", (json_int_t)own.st_size, "seconds", (json_int_t)own.st_mtim.tv_sec,
                        "nanoseconds", (json_int_t)own.st_mtim.tv_nsec, "owner",
                        name_of(job, 'u', own.st_uid), "group", name_of(job, 'g', own.st_gid),
                        "target", target_path, "metadata",
                        S_ISLNK(target.st_mode) ? NULL : read_metadata(described));
}
