#include "host/cli/workspace/git.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "common/file.h"
#include "common/io.h"
#include "common/spawn.h"

#define WORDS_MAX 32
#define NOT_INSTALLED 127

static size_t add_words(const char **to, size_t count, const char *const *words) {
    while (*words != NULL && count < WORDS_MAX) {
        to[count++] = *words++;
    }
    return count;
}

static bool start(const cc_git *git, const char *const *words, const int standard[3], pid_t *pid,
                  cc_error *err) {
    /* A hook that runs cc-sandbox passes on the variables of its own repository. */
    const char *all[WORDS_MAX + 1] = {0};
    size_t count =
        add_words(all, 0,
                  (const char *[]){"/usr/bin/env", "-uGIT_DIR", "-uGIT_WORK_TREE",
                                   "-uGIT_INDEX_FILE", "-uGIT_OBJECT_DIRECTORY", "LC_ALL=C", NULL});
    count = add_words(all, count,
                      git->own_repository == NULL
                          ? (const char *[]){"git", NULL}
                          : (const char *[]){"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null",
                                             "git", "--git-dir", git->own_repository, NULL});
    (void)add_words(all, count, words);
    char *argv[WORDS_MAX + 1];
    memcpy(argv, all, sizeof argv); /* posix_spawn() only lacks the const. */
    return cc_spawn_detached(argv, environ, git->folder, standard, pid, err);
}

bool cc_git_run(const cc_git *git, const char *const *words, int input, int output, cc_error *err) {
    CC_AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    CC_AUTO_CLOSE int complaints = -1;
    pid_t pid = 0;
    int status = 0;
    if (!cc_file_temporary(&complaints, err) ||
        !start(git, words,
               (int[]){input < 0 ? null : input, output < 0 ? null : output, complaints}, &pid,
               err)) {
        return false;
    }
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0) {
        return CC_FAIL_ERRNO(err, "cannot wait for git");
    }
    if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_INSTALLED) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, "a workspace needs git on this machine: install it");
    }
    char said[400] = "";
    return (WIFEXITED(status) && WEXITSTATUS(status) <= git->last_good_status) ||
           CC_FAIL(err, CC_ERR_SYSTEM, "git failed: %.*s",
                   pread(complaints, said, sizeof said - 1, 0) < 0 ? 0 : (int)strcspn(said, "\n"),
                   said);
}

bool cc_git_ask(const cc_git *git, const char *const *words, cc_bytes input, cc_buffer *output,
                cc_error *err) {
    CC_AUTO_CLOSE int in = -1;
    CC_AUTO_CLOSE int out = -1;
    return cc_file_temporary(&in, err) && cc_io_write_all(in, input, CC_NEVER, err) &&
           cc_file_rewind(in, err) && cc_file_temporary(&out, err) &&
           cc_git_run(git, words, in, out, err) && cc_file_rewind(out, err) &&
           cc_io_read_all(out, CC_GIT_OUTPUT_MAX, CC_NEVER, output, err);
}

const char *cc_take_name(cc_bytes *names) {
    const uint8_t *end = names->len == 0 ? NULL : memchr(names->data, '\0', names->len);
    cc_bytes name;
    cc_error ignored;
    return end != NULL &&
                   cc_read_bytes(names, "name", (size_t)(end - names->data) + 1, &name, &ignored)
               ? (const char *)name.data
               : NULL;
}
