/* cc-sandbox cp: files and folders into and out of a sandbox. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"
#include "host/cli/cli.h"
#include "host/cli/tar.h"
#include "host/cli/transfer.h"

static const char help[] =
    "Usage: cc-sandbox cp [-u USER] [--json] SOURCE SANDBOX:PATH\n"
    "       cc-sandbox cp [-u USER] [--json] SANDBOX:PATH TARGET\n"
    "Copies a file or a folder, as `cp -r` does. SOURCE or TARGET may be - for a file's bytes.\n"
    "A relative PATH starts at the user's home. A folder that comes out is always a new one, so\n"
    "that the sandbox cannot choose which of your files to replace.\n"
    "\n"
    "Example: cc-sandbox cp ./data \"$id:/tmp\" && cc-sandbox cp \"$id:out.csv\" .\n";

/* The length of the id if `word` is ID:PATH, else 0. */
static size_t id_length(const char *word) {
    size_t len = strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789");
    return word[len] == ':' ? len : 0;
}

/* Into a folder that exists, a copy goes under the last part of its source's name. */
static bool choose_target(const char *source, const char *target, bool into, cc_path *out,
                          cc_error *err) {
    size_t end = strlen(source);
    while (end > 1 && source[end - 1] == '/') {
        end--;
    }
    const char *slash = memrchr(source, '/', end);
    const char *name = slash == NULL ? source : slash + 1;
    int len = (int)(source + end - name);
    bool is_dots = len <= 2 && strspn(name, ".") >= (size_t)len;
    return into && !is_dots ? cc_path_format(out, err, "%s/%.*s", target, len, name)
                            : cc_path_format(out, err, "%s", target);
}

static bool keep_executable(const cc_remote *remote, const char *path, cc_error *err) {
    CC_AUTO(json_t) *start = NULL;
    CC_AUTO(cc_buffer) said = {0};
    int status = 0;
    return cc_json_pack(&start, err, "{s:{s:s, s:[sss], s:s}, s:b}", "process", "cmd", "chmod",
                        "args", "+x", "--", path, "cwd", "~", "stdin", false) &&
           cc_session_run(remote->session, start, remote->user,
                          &(cc_listener){.output = cc_collect_output, .context = &said}, &status,
                          err) &&
           (status == 0 || CC_FAIL(err, CC_ERR_SYSTEM, "cannot make it executable: %.200s",
                                   cc_buffer_text(&said)));
}

static bool copy_in(const cc_remote *remote, const char *source, const char *path, cc_path *target,
                    cc_error *err) {
    bool is_input = strcmp(source, "-") == 0;
    CC_AUTO_CLOSE int fd = is_input ? dup(STDIN_FILENO) : open(source, O_RDONLY | O_CLOEXEC);
    struct stat status;
    bool into = false;
    if (fd < 0 || fstat(fd, &status) != 0) {
        return CC_FAIL_ERRNO(err, "cannot read %s", source);
    }
    if (!cc_transfer_is_folder(remote, path, &into, err) ||
        !choose_target(source, path, !is_input && (into || path[strlen(path) - 1] == '/'), target,
                       err)) {
        return false;
    }
    if (!S_ISDIR(status.st_mode)) {
        return cc_transfer_put(remote, fd, target->text, err) &&
               (is_input || (status.st_mode & S_IXUSR) == 0 ||
                keep_executable(remote, target->text, err));
    }
    CC_AUTO_CLOSE int archive = -1;
    return cc_file_temporary(&archive, err) &&
           cc_tar_pack(source, &(cc_tar_filter){0}, archive, err) && cc_file_rewind(archive, err) &&
           cc_transfer_put_archive(remote, archive, target->text, err);
}

/* A copy that fails leaves what was at `target`. */
static bool fetch_file(const cc_remote *remote, const char *path, const char *target,
                       cc_error *err) {
    cc_path partial;
    struct stat old;
    if (stat(target, &old) == 0 && !S_ISREG(old.st_mode)) {
        CC_AUTO_CLOSE int device = open(target, O_WRONLY | O_CLOEXEC);
        return device < 0 ? CC_FAIL_ERRNO(err, "cannot write %s", target)
                          : cc_transfer_get(remote, path, device, err);
    }
    if (!cc_path_format(&partial, err, "%s.%d.part", target, (int)getpid())) {
        return false;
    }
    mode_t mode = stat(target, &old) == 0 ? old.st_mode & ACCESSPERMS : DEFFILEMODE;
    CC_AUTO_CLOSE int fd = open(partial.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0) {
        return CC_FAIL_ERRNO(err, "cannot write %s", target);
    }
    bool fetched =
        cc_transfer_get(remote, path, fd, err) &&
        (rename(partial.text, target) == 0 || CC_FAIL_ERRNO(err, "cannot write %s", target));
    (void)unlink(partial.text);
    return fetched;
}

static bool copy_out(const cc_remote *remote, const char *path, const char *named, cc_path *target,
                     cc_error *err) {
    struct stat status;
    bool is_folder = false;
    bool is_output = strcmp(named, "-") == 0;
    if (!choose_target(path, named,
                       !is_output && stat(named, &status) == 0 && S_ISDIR(status.st_mode), target,
                       err) ||
        !cc_transfer_is_folder(remote, path, &is_folder, err)) {
        return false;
    }
    if (is_output || !is_folder) {
        return is_output ? cc_transfer_get(remote, path, STDOUT_FILENO, err)
                         : fetch_file(remote, path, target->text, err);
    }
    if (lstat(target->text, &status) == 0) {
        return CC_FAIL(err, CC_ERR_CONFLICT, "%s exists: a folder is only copied out to a new name",
                       target->text);
    }
    CC_AUTO_CLOSE int archive = -1;
    return cc_file_temporary(&archive, err) &&
           cc_transfer_get_output(remote, path, "tar cf - .", -1, archive, err) &&
           cc_file_rewind(archive, err) && cc_tar_unpack(archive, target->text, err);
}

static bool copy(int argc, char **argv, cc_error *err) {
    static const struct option known[] = {
        {"user", required_argument, NULL, 'u'}, {"json", no_argument, NULL, 'j'}, {0}};
    CC_AUTO(cc_session) session = {0};
    cc_remote remote = {.session = &session};
    bool as_json = false;
    for (int option; (option = cc_next_option(argc, argv, ":u:", known, err)) != -1;) {
        if (option == '?') {
            return false;
        }
        remote.user = option == 'u' ? optarg : remote.user;
        as_json |= option == 'j';
    }
    if (argc - optind != 2 ||
        (id_length(argv[optind]) == 0) == (id_length(argv[optind + 1]) == 0)) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "give a source and a target, one of them as SANDBOX:PATH");
    }
    bool outward = id_length(argv[optind]) > 0;
    const char *inside = argv[optind + !outward];
    const char *outside = argv[optind + outward];
    CC_AUTO_FREE char *id = strndup(inside, id_length(inside));
    const char *path = inside[id_length(inside) + 1] == '\0' ? "." : inside + id_length(inside) + 1;
    cc_path target;
    CC_AUTO(json_t) *result = NULL;
    return (id != NULL || CC_FAIL_MEMORY(err)) && cc_session_join(&session, id, err) &&
           (outward ? copy_out(&remote, path, outside, &target, err)
                    : copy_in(&remote, outside, path, &target, err)) &&
           (!as_json ||
            (cc_json_pack(&result, err, "{s:s, s:s}", "sandboxID", id, "target", target.text) &&
             cc_print_json(result, err)));
}

int cc_command_cp(int argc, char **argv) {
    cc_error err;
    return cc_print_help(argc, argv, help) || copy(argc, argv, &err) ? CC_STATUS_OK
                                                                     : cc_complain(&err);
}
