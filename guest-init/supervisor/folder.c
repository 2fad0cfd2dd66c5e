#include "guest-init/supervisor/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static int is_named(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int by_name(const struct dirent **left, const struct dirent **right) {
    return strcmp((*left)->d_name, (*right)->d_name);
}

static bool is_folder(int folder, const struct dirent *entry) {
    struct stat status;
    return entry->d_type == DT_DIR ||
           (entry->d_type == DT_UNKNOWN &&
            fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(status.st_mode));
}

bool cc_folder_each(cc_job *job, int folder, const char *path, cc_folder_visit *visit,
                    void *context, cc_error *err) {
    CC_AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, is_named, by_name);
    bool going = count >= 0 || CC_JOB_FAIL(job, err, "list", path);
    for (int i = 0; i < count; i++) {
        CC_AUTO_FREE struct dirent *entry = entries[i];
        CC_AUTO(cc_buffer) inner = {0};
        going =
            going &&
            cc_buffer_printf(&inner, err, "%s/%s", path[1] == '\0' ? "" : path, entry->d_name) &&
            (inner.len < PATH_MAX ||
             CC_FAIL(err, CC_ERR_LIMIT, "a path below %.300s is over %d bytes", path,
                     PATH_MAX - 1)) &&
            visit(context, folder, cc_buffer_text(&inner), is_folder(folder, entry), err);
    }
    return going;
}

int cc_folder_enter(int folder, const char *path) {
    return cc_job_open(folder, cc_path_leaf(path), O_PATH | O_DIRECTORY | O_NOFOLLOW);
}
