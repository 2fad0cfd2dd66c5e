#include "guest-init/network/trust.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/file.h"
#include "common/io.h"
#include "guest-init/network/capture.h"

#define BUNDLE_MAX ((size_t)4 << 20)
/* Our CA lies between these lines, so that a sandbox made from a template can drop the old one. */
#define CA_BEGIN "\n# cc-sandbox CA begins\n"
#define CA_END "# cc-sandbox CA ends\n"
#define CERTIFICATE "-----BEGIN CERTIFICATE-----"

#define RESOLVER                                                                                   \
    "# To see why a connection failed: curl http://denials.sandbox.internal\n"                     \
    "nameserver " CC_CAPTURE_ADDRESS_TEXT "\noptions attempts:3\n"
#define HOSTS "127.0.0.1 localhost\n::1 localhost\n"
#define SUDOERS                                                                                    \
    "Defaults env_keep += \"SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO "       \
    "NODE_EXTRA_CA_CERTS\"\n"

/* Where Red Hat's and SUSE's programs look. Only Debian's and Alpine's bundle is ever created. */
static const char *const other_bundles[] = {"/etc/pki/tls/certs/ca-bundle.crt",
                                            "/etc/ssl/ca-bundle.pem"};

/* O_NOFOLLOW holds for every part of the path. */
static int open_inside(int root, const char *path, int flags) {
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY),
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV};
    how.resolve |= (flags & O_NOFOLLOW) != 0 ? RESOLVE_NO_SYMLINKS : 0;
    return (int)syscall(SYS_openat2, root, path, &how, sizeof how);
}

static bool give_to_workload(int root, int folder, const char *name, mode_t mode) {
    struct stat owner;
    CC_AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && fstat(root, &owner) == 0 && fchown(fd, owner.st_uid, owner.st_gid) == 0 &&
           fchmod(fd, mode) == 0;
}

/* Opens the folder that holds `path`, making what is missing. */
static int open_parent(int root, const char *path) {
    int folder = open_inside(root, "/", O_DIRECTORY);
    const char *name = path + 1;
    for (const char *end = NULL; folder >= 0 && (end = strchr(name, '/')) != NULL; name = end + 1) {
        CC_AUTO_CLOSE int above = folder;
        CC_AUTO_FREE char *prefix = strndup(path, (size_t)(end - path));
        if (prefix == NULL) {
            return -1;
        }
        const char *last = prefix + (name - path);
        if (mkdirat(above, last, 0755) == 0 && !give_to_workload(root, above, last, 0755)) {
            return -1;
        }
        folder = open_inside(root, prefix, O_DIRECTORY);
    }
    return folder;
}

/* Puts a new file in the place of whatever is there, such as a link to a file that is not. */
static bool replace_file(int root, const char *path, cc_bytes contents, mode_t mode,
                         cc_error *err) {
    const char *name = strrchr(path, '/') + 1;
    CC_AUTO_CLOSE int folder = open_parent(root, path);
    if (folder < 0 || (unlinkat(folder, name, 0) != 0 && errno != ENOENT)) {
        return CC_FAIL_ERRNO(err, "cannot replace %s", path);
    }
    CC_AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 || !give_to_workload(root, folder, name, mode)) {
        return CC_FAIL_ERRNO(err, "cannot create %s", path);
    }
    return cc_io_write_all(fd, contents, CC_NEVER, err);
}

/* Appends a file's contents and returns its descriptor; or -1, if it is no regular file. */
static int read_file(int root, const char *path, int flags, cc_buffer *out) {
    cc_error ignored;
    struct stat status;
    CC_AUTO_CLOSE int fd = open_inside(root, path, flags);
    if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) ||
        (size_t)status.st_size > BUNDLE_MAX ||
        !cc_buffer_reserve(out, (size_t)status.st_size, &ignored)) {
        return -1;
    }
    ssize_t count = read(fd, out->data + out->len, (size_t)status.st_size);
    if (count != status.st_size) {
        return -1;
    }
    cc_buffer_set_len(out, out->len + (size_t)count);
    return CC_MOVE_FD(fd);
}

static bool ensure_bundle(int root, cc_error *err) {
    CC_AUTO(cc_buffer) roots = {0};
    CC_AUTO_CLOSE int fd = read_file(root, CC_TRUST_BUNDLE, O_RDWR, &roots);
    if (fd >= 0) {
        return true; /* Opening it to write has copied it to the writable layer. */
    }
    for (size_t i = 0; i < CC_COUNT(other_bundles) && fd < 0; i++) {
        fd = read_file(root, other_bundles[i], O_RDWR, &roots);
    }
    return replace_file(root, CC_TRUST_BUNDLE, cc_buffer_bytes(&roots), 0644, err);
}

/* sudo complains unless the host's name resolves. */
static bool name_host(int root, cc_error *err) {
    CC_AUTO(cc_buffer) hosts = {0};
    CC_AUTO_CLOSE int fd = read_file(root, "/etc/hosts", O_RDONLY, &hosts);
    return cc_buffer_printf(&hosts, err, "%s127.0.1.1 sandbox\n", hosts.len > 0 ? "\n" : HOSTS) &&
           replace_file(root, "/etc/hosts", cc_buffer_bytes(&hosts), 0644, err) &&
           replace_file(root, "/etc/hostname", cc_bytes_of_text("sandbox\n"), 0644, err);
}

bool cc_trust_prepare(int root, cc_error *err) {
    return name_host(root, err) &&
           replace_file(root, "/etc/resolv.conf", cc_bytes_of_text(RESOLVER), 0644, err) &&
           replace_file(root, "/etc/sudoers.d/cc-sandbox", cc_bytes_of_text(SUDOERS), 0440, err) &&
           replace_file(root, CC_TRUST_CA, (cc_bytes){0}, 0644, err) && ensure_bundle(root, err);
}

/* Path rules do not bind cc-init, and by now a link may be the workload's. Images have links here
 * too, so one is followed, but only to a file that holds certificates. */
static int read_bundle(int root, const char *path, cc_buffer *out) {
    int direct = read_file(root, path, O_RDWR | O_NOFOLLOW, out);
    if (direct >= 0) {
        return direct;
    }
    CC_AUTO_CLOSE int fd = read_file(root, path, O_RDWR, out);
    return strstr(cc_buffer_text(out), CERTIFICATE) == NULL ? -1 : CC_MOVE_FD(fd);
}

/* Likewise, nothing new is made behind a link. */
static bool renew_file(int root, const char *path, cc_bytes contents, cc_error *err) {
    CC_AUTO_CLOSE int direct = open_inside(root, path, O_RDONLY | O_NOFOLLOW);
    bool linked = direct < 0 && errno == ELOOP;
    CC_AUTO_CLOSE int there = open_inside(root, path, O_RDONLY);
    return linked && there < 0 ? CC_FAIL(err, CC_ERR_SYSTEM, "a link leads %s astray", path)
                               : replace_file(root, path, contents, 0644, err);
}

/* Cuts out every marked CA, and returns the offset of the first change. */
static size_t remove_marked(cc_buffer *bundle) {
    size_t changed = bundle->len;
    char *text = (char *)bundle->data;
    char *begin = NULL;
    while (bundle->len > 0 && (begin = strstr(text, CA_BEGIN)) != NULL) {
        const char *end = strstr(begin, CA_END);
        const char *rest = end == NULL ? text + bundle->len : end + strlen(CA_END);
        size_t offset = (size_t)(begin - (char *)bundle->data);
        size_t left = bundle->len - (size_t)(rest - text);
        memmove(begin, rest, left);
        cc_buffer_set_len(bundle, offset + left);
        changed = offset < changed ? offset : changed;
    }
    return changed;
}

/* Writes only from the first change on: in a new sandbox, that is the end. */
static bool update_bundle(int fd, cc_buffer *bundle, cc_bytes marked_ca, cc_error *err) {
    size_t from = remove_marked(bundle);
    if (!cc_buffer_append(bundle, marked_ca, err)) {
        return false;
    }
    size_t len = bundle->len - from;
    return (pwrite(fd, bundle->data + from, len, (off_t)from) == (ssize_t)len &&
            ftruncate(fd, (off_t)bundle->len) == 0) ||
           CC_FAIL_ERRNO(err, "cannot write a bundle of certificates");
}

bool cc_trust_install(int root, cc_bytes ca, bool *has_roots, cc_error *err) {
    CC_AUTO(cc_buffer) marked = {0};
    if (!cc_buffer_printf(&marked, err, CA_BEGIN "%.*s" CA_END, (int)ca.len, ca.data) ||
        !renew_file(root, CC_TRUST_CA, cc_buffer_bytes(&marked), err)) {
        return false;
    }
    for (size_t i = 0; i < CC_COUNT(other_bundles); i++) {
        CC_AUTO(cc_buffer) other = {0};
        CC_AUTO_CLOSE int fd = read_bundle(root, other_bundles[i], &other);
        if (fd >= 0 && !update_bundle(fd, &other, cc_buffer_bytes(&marked), err)) {
            return false;
        }
    }
    CC_AUTO(cc_buffer) bundle = {0};
    CC_AUTO_CLOSE int fd = read_bundle(root, CC_TRUST_BUNDLE, &bundle);
    if (fd < 0) {
        *has_roots = false;
        return renew_file(root, CC_TRUST_BUNDLE, cc_buffer_bytes(&marked), err);
    }
    if (!update_bundle(fd, &bundle, cc_buffer_bytes(&marked), err)) {
        return false;
    }
    *has_roots =
        memmem(bundle.data, bundle.len - marked.len, CERTIFICATE, strlen(CERTIFICATE)) != NULL;
    return true;
}

bool cc_trust_add_roots(int root, cc_bytes roots, cc_error *err) {
    CC_AUTO(cc_buffer) bundle = {0};
    CC_AUTO_CLOSE int fd = read_bundle(root, CC_TRUST_BUNDLE, &bundle);
    if (fd < 0) {
        return CC_FAIL(err, CC_ERR_SYSTEM, "cannot open %s", CC_TRUST_BUNDLE);
    }
    return cc_io_write_all(fd, roots, CC_NEVER, err);
}
