#include "host/image/base.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>

#include "common/io.h"
#include "common/pipe.h"
#include "host/image/base_cache.h"
#include "host/image/convert.h"
#include "host/image/seal.h"
#include "host/image/tool.h"
#include "host/launcher/janitor.h"

CC_DEFINE_DROP(FILE, fclose)

/* The recipe stays in our process group, so that Ctrl-C reaches all that it started. */
static bool start_recipe(const char *recipe, const char *work, pid_t *pid, int *output,
                         cc_error *err) {
    CC_AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    CC_AUTO_CLOSE int writer = -1;
    if (!cc_pipe(0, output, &writer, err)) {
        return false;
    }
    *pid = fork();
    if (*pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && dup2(nothing, 0) == 0 &&
            dup2(writer, 1) == 1 && dup2(writer, 2) == 2) {
            (void)execlp("bash", "bash", recipe, work, NULL);
        }
        _exit(127);
    }
    return *pid > 0 || CC_FAIL_ERRNO(err, "cannot start %s", recipe);
}

/* mmdebstrap and apt start a line with "I: " for a step and with "E: " for an error. */
static bool run_recipe(const cc_base_cache *cache, const char *work, cc_progress *progress,
                       cc_error *err) {
    CC_AUTO(FILE) *log = fopen(cache->log.text, "we");
    CC_AUTO_CLOSE int reader = -1;
    pid_t pid = 0;
    if (log == NULL) {
        return CC_FAIL_ERRNO(err, "cannot write %s", cache->log.text);
    }
    if (!start_recipe(cache->recipe.text, work, &pid, &reader, err)) {
        return false;
    }
    CC_AUTO(FILE) *output = fdopen(CC_MOVE_FD(reader), "r");
    char line[400];
    char cause[sizeof line] = "";
    while (output != NULL && fgets(line, sizeof line, output) != NULL) {
        (void)fputs(line, log);
        (void)fflush(log);
        line[strcspn(line, "\n")] = '\0';
        if (strncmp(line, "I: ", 3) == 0 && strstr(line, "...") != NULL) {
            cc_progress_say(progress, "base: %s", line + 3);
        } else if (strncmp(line, "E: ", 3) == 0 && cause[0] == '\0') {
            (void)snprintf(cause, sizeof cause, "%s", line + 3);
        }
    }
    return cc_tool_wait(pid) == 0 ||
           CC_FAIL(err, CC_ERR_SYSTEM, "%s (see %s)",
                   cause[0] != '\0' ? cause : "the recipe failed", cache->log.text);
}

static bool build(const cc_base_cache *cache, cc_progress *progress, cc_error *err) {
    CC_AUTO(cc_janitor) work = {0};
    CC_AUTO(json_t) *overrides = NULL;
    CC_AUTO(json_t) *config = NULL;
    CC_AUTO(json_t) *description = NULL;
    CC_AUTO(cc_buffer) text = {0};
    cc_path root;
    cc_path image;
    cc_path packer;
    if (!cc_tool_find("tar2sqfs", "squashfs-tools-ng", &packer, err) ||
        !cc_janitor_make_folder(&work, cache->folder.text, 0700, err) ||
        !cc_path_format(&root, err, "%s/root.tar", work.folder.text) ||
        !cc_path_format(&image, err, "%s/image", work.folder.text) ||
        !cc_json_pack(&overrides, err, "{s:s,s:{s:s}}", "user", "user", "env", "LANG", "C.UTF-8")) {
        return false;
    }
    cc_conversion conversion = {.source = root.text,
                                .max_size = CC_IMAGE_DEFAULT_MAX_SIZE,
                                .overrides = overrides,
                                .work = work.folder.text,
                                .output = image.text};
    return run_recipe(cache, work.folder.text, progress, err) &&
           cc_image_convert(&conversion, progress, &config, err) &&
           cc_image_seal(image.text, config, &description, err) &&
           cc_json_dump(description, JSON_COMPACT, &text, err) &&
           (((unlink(cache->description.text) == 0 || errno == ENOENT) &&
             rename(image.text, cache->image.text) == 0) ||
            CC_FAIL_ERRNO(err, "cannot write %s", cache->image.text)) &&
           cc_file_replace(cache->description.text, cc_buffer_bytes(&text), 0644, err);
}

static bool take_turn(const cc_base_cache *cache, cc_progress *progress, int *lock, cc_error *err) {
    *lock = open(cache->lock.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (*lock >= 0 && flock(*lock, LOCK_EX | LOCK_NB) != 0) {
        cc_progress_say(progress, "waiting for another process to build the image base (see %s)",
                        cache->log.text);
    }
    return (*lock >= 0 && flock(*lock, LOCK_EX) == 0) ||
           CC_FAIL_ERRNO(err, "cannot lock %s", cache->lock.text);
}

bool cc_base_build(cc_progress *progress, cc_error *err) {
    cc_base_cache cache;
    CC_AUTO_CLOSE int lock = -1;
    if (!cc_base_cache_locate(&cache, err) ||
        (!cc_base_cache_is_built(&cache) && !take_turn(&cache, progress, &lock, err))) {
        return false;
    }
    if (cc_base_cache_is_built(&cache)) {
        return true;
    }
    (void)unlink(cache.failure.text);
    cc_progress_say(progress, "building the image base from Debian's packages, once; this takes a "
                              "few minutes");
    if (build(&cache, progress, err)) {
        return true;
    }
    cc_error ignored;
    (void)!cc_file_replace(cache.failure.text, cc_bytes_of_text(err->message), 0644, &ignored);
    return CC_FAIL(err, CC_ERR_SYSTEM, "cannot build the image base: %.800s. " CC_BASE_WAYS_OUT,
                   err->message);
}
