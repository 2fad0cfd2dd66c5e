#include "host/image/convert.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "common/io.h"
#include "common/pipe.h"
#include "host/image/description.h"
#include "host/image/feed.h"
#include "host/image/tool.h"
#include "host/image/unpack/report.h"
#include "host/launcher/confine/confine.h"

#define MEMORY_MIB 4096
#define CPUS 8
#define EXIT_TIMEOUT_MS 600000

CC_DEFINE_DROP(FILE, fclose)

/* The folder is private. The mode lets a child of another user open its descriptor again. */
static bool create(const char *path, int flags, int *out, cc_error *err) {
    *out = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC | flags, 0600);
    return (*out >= 0 && fchmod(*out, 0666) == 0) || CC_FAIL_ERRNO(err, "cannot create %s", path);
}

static bool create_nameless(const char *folder, int flags, int *out, cc_error *err) {
    cc_path path;
    return cc_path_format(&path, err, "%s/scratch", folder) && create(path.text, flags, out, err) &&
           (unlink(path.text) == 0 || CC_FAIL_ERRNO(err, "cannot remove %s", path.text));
}

static bool start(cc_confined *process, char *const *argv, const int *fds, size_t fd_count,
                  cc_error *err) {
    static const char *const code[] = {"/lib", "/lib64", "/usr/lib", "/usr/lib64",
                                       "/etc/ld.so.cache"};
    cc_confinement confinement = {.argv = argv,
                                  .limits = {.memory_mib = MEMORY_MIB, .tasks = 64, .cpus = CPUS}};
    for (size_t i = 0; i < CC_CONFINE_FDS_MAX; i++) {
        confinement.fds[i] = i < fd_count ? fds[i] : -1;
    }
    for (size_t i = 0; i < CC_COUNT(code); i++) {
        confinement.reach[confinement.reach_count++] = (cc_reach){code[i], CC_REACH_CODE};
    }
    confinement.reach[confinement.reach_count++] = (cc_reach){argv[0], CC_REACH_CODE};
    if (!cc_confined_start(process, &confinement, err)) {
        return false;
    }
    const cc_protection_state *has = process->protections;
    return (has[CC_PROTECTION_SECCOMP].applied &&
            (has[CC_PROTECTION_NAMESPACES].applied || has[CC_PROTECTION_LANDLOCK].applied)) ||
           CC_FAIL(err, CC_ERR_SYSTEM,
                   "an image is parsed only under seccomp and either user namespaces or Landlock, "
                   "which this machine does not offer");
}

/* An emulated guest spends more on zstd than it saves on hashing, and reads programs at random:
 * hence LZ4, and small blocks. */
static bool start_packer(cc_confined *packer, int input, int complaints, int output,
                         cc_error *err) {
    cc_path found;
    cc_path program;
    if (!cc_tool_find("tar2sqfs", "squashfs-tools-ng", &found, err)) {
        return false;
    }
    if (realpath(found.text, program.text) == NULL) {
        return CC_FAIL_ERRNO(err, "cannot find %s", found.text);
    }
    char *const argv[] = {program.text,         "--quiet",
                          "--no-skip",          "--force",
                          "--compressor=lz4",   "--comp-extra=hc",
                          "--block-size=32768", "--num-jobs=8",
                          "/proc/self/fd/3",    NULL};
    const int fds[] = {input, complaints, complaints, output};
    return start(packer, argv, fds, CC_COUNT(fds), err);
}

typedef struct {
    cc_confined unpacker;
    cc_confined packer;
    int source;
    int reports;
    int complaints; /* The standard error of both. */
} pipeline;

static void pipeline_drop(pipeline *self) {
    cc_confined_drop(&self->unpacker);
    cc_confined_drop(&self->packer);
    cc_close(&self->source);
    cc_close(&self->reports);
    cc_close(&self->complaints);
}

static bool start_pipeline(pipeline *self, const cc_conversion *conversion, cc_error *err) {
    CC_AUTO_CLOSE int source = -1;
    CC_AUTO_CLOSE int root_in = -1;
    CC_AUTO_CLOSE int root_out = -1;
    CC_AUTO_CLOSE int reports = -1;
    CC_AUTO_CLOSE int spool = -1;
    CC_AUTO_CLOSE int output = -1;
    CC_AUTO(json_t) *options = NULL;
    CC_AUTO(cc_buffer) argument = {0};
    cc_path program;
    if (!cc_path_beside_program("cc-unpack", &program, err) ||
        !cc_json_pack(&options, err, "{s:I,s:s*,s:O}", "max_size", (json_int_t)conversion->max_size,
                      "ref", conversion->ref, "overrides", conversion->overrides) ||
        !cc_json_dump(options, JSON_COMPACT, &argument, err) ||
        !cc_pipe(0, &source, &self->source, err) || !cc_pipe(0, &root_in, &root_out, err) ||
        !cc_pipe(0, &self->reports, &reports, err) ||
        !create_nameless(conversion->work, 0, &spool, err) ||
        !create_nameless(conversion->work, O_APPEND, &self->complaints, err) ||
        !create(conversion->output, 0, &output, err)) {
        return false;
    }
    const int fds[] = {[CC_UNPACK_FD_SOURCE] = source,
                       [CC_UNPACK_FD_ROOT] = root_out,
                       [CC_UNPACK_FD_COMPLAINTS] = self->complaints,
                       [CC_UNPACK_FD_REPORTS] = reports,
                       [CC_UNPACK_FD_SPOOL] = spool};
    char *const argv[] = {program.text, (char *)argument.data, NULL};
    return start_packer(&self->packer, root_in, self->complaints, output, err) &&
           start(&self->unpacker, argv, fds, CC_COUNT(fds), err);
}

/* Shows progress up to the last report, which it returns. NULL if cc-unpack died first. */
static json_t *follow_reports(pipeline *self, cc_progress *progress) {
    CC_AUTO(FILE) *reports = fdopen(CC_MOVE_FD(self->reports), "r");
    char line[CC_IMAGE_DESCRIPTION_MAX];
    while (reports != NULL && fgets(line, sizeof line, reports) != NULL) {
        CC_AUTO(json_t) *report = NULL;
        int stage = 0;
        json_int_t done = 0;
        json_int_t total = 0;
        cc_error ignored;
        if (!cc_json_parse(cc_bytes_of_text(line), "a report", &report, &ignored) ||
            json_unpack(report, "{s:i,s:I,s:I}", "stage", &stage, "done", &done, "total", &total) !=
                0) {
            return CC_MOVE(report);
        }
        cc_progress_bytes(progress, stage == CC_STAGE_MERGE ? "merging layers" : "compressing",
                          (uint64_t)done, (uint64_t)total);
    }
    return NULL;
}

static bool fail_with_complaints(const pipeline *self, const char *program, cc_error *err) {
    char text[512] = "";
    (void)!pread(self->complaints, text, sizeof text - 1, 0);
    text[strcspn(text, "\n")] = '\0';
    return CC_FAIL(err, CC_ERR_SYSTEM, "%s failed: %s", program,
                   text[0] != '\0' ? text : "it was killed, perhaps for lack of memory");
}

static bool finish(pipeline *self, json_t *report, json_t **config, cc_error *err) {
    int code = 0;
    const char *message = NULL;
    if (json_unpack(report, "{s:i,s:s}", "code", &code, "error", &message) == 0 &&
        code != CC_ERR_UNAVAILABLE) { /* That one means that tar2sqfs went away. */
        return CC_FAIL(err, code == CC_ERR_USAGE ? CC_ERR_USAGE : CC_ERR_MALFORMED, "%s", message);
    }
    if (report == NULL) {
        return fail_with_complaints(self, "cc-unpack", err);
    }
    if (cc_confined_wait(&self->packer, cc_deadline_in(EXIT_TIMEOUT_MS)) != 0 || message != NULL) {
        return fail_with_complaints(self, "tar2sqfs", err);
    }
    json_t *found = json_object_get(report, "config");
    if (!cc_image_config_check(found, err)) {
        return false;
    }
    *config = json_incref(found);
    return true;
}

bool cc_image_convert(const cc_conversion *conversion, cc_progress *progress, json_t **config,
                      cc_error *err) {
    CC_AUTO(pipeline) self = {.source = -1, .reports = -1, .complaints = -1};
    if (!start_pipeline(&self, conversion, err)) {
        return false;
    }
    sighandler_t before = signal(SIGPIPE, SIG_IGN);
    bool fed = cc_image_feed(conversion->source, self.source, progress, err);
    (void)signal(SIGPIPE, before);
    cc_close(&self.source);
    if (!fed && err->code != CC_ERR_UNAVAILABLE) { /* Otherwise cc-unpack says why it left. */
        return false;
    }
    CC_AUTO(json_t) *report = follow_reports(&self, progress);
    return finish(&self, report, config, err) && fed;
}
