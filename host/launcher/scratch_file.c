#include "host/launcher/scratch_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/file.h"

bool cc_scratch_file_open(uint32_t mib, int *out, cc_error *err) {
    const char *setting = getenv("CC_SCRATCH_DIR");
    cc_path folder;
    cc_path name;
    if (!(setting != NULL && setting[0] != '\0' ? cc_path_format(&folder, err, "%s", setting)
                                                : cc_path_cache("scratch", &folder, err)) ||
        !cc_path_format(&name, err, "%s/scratch.XXXXXX", folder.text)) {
        return false;
    }
    CC_AUTO_CLOSE int fd = open(folder.text, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EOPNOTSUPP && (fd = mkostemp(name.text, O_CLOEXEC)) >= 0) {
        (void)unlink(name.text);
    }
    /* A QEMU of another user opens its descriptor again. Nobody else can name the file. */
    if (fd < 0 || fchmod(fd, 0666) != 0 || ftruncate(fd, (off_t)mib << 20) != 0) {
        return CC_FAIL_ERRNO(err, "cannot make a scratch disk in %s (CC_SCRATCH_DIR moves it)",
                             folder.text);
    }
    *out = CC_MOVE_FD(fd);
    return true;
}

bool cc_scratch_file_create(const char *path, uint32_t mib, cc_error *err) {
    CC_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (fd >= 0 && ftruncate(fd, (off_t)mib << 20) == 0) ||
           CC_FAIL_ERRNO(err, "cannot make the scratch disk %s", path);
}
