/* Scope cleanup. An owner is declared with its attribute and an initial value (NULL, -1, {0}). */
#ifndef CC_COMMON_CLEANUP_H
#define CC_COMMON_CLEANUP_H

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define CC_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* `CC_AUTO(type) *p = NULL;` calls type_drop(&p) at the end of the scope. */
#define CC_AUTO(type) __attribute__((cleanup(type##_drop))) type
#define CC_AUTO_FREE __attribute__((cleanup(cc_free_pointer)))
#define CC_AUTO_CLOSE __attribute__((cleanup(cc_close)))

/* Defines type_drop() for an object that `release` frees. */
#define CC_DEFINE_DROP(type, release)                                                              \
    __attribute__((unused)) static inline void type##_drop(__typeof__(type) **owner) {             \
        if (*owner != NULL) {                                                                      \
            release(*owner);                                                                       \
        }                                                                                          \
    }

/* Hand ownership on, leaving the variable empty. */
#define CC_MOVE(ptr)                                                                               \
    ({                                                                                             \
        __auto_type moved_ = (ptr);                                                                \
        (ptr) = NULL;                                                                              \
        moved_;                                                                                    \
    })
#define CC_MOVE_FD(fd)                                                                             \
    ({                                                                                             \
        int moved_ = (fd);                                                                         \
        (fd) = -1;                                                                                 \
        moved_;                                                                                    \
    })

static inline void cc_free_pointer(void *owner) {
    free(*(void **)owner);
}

/* Closes *fd unless it is -1, sets it to -1, and keeps errno. */
static inline void cc_close(int *fd) {
    if (*fd >= 0) {
        int saved = errno;
        (void)close(*fd);
        errno = saved;
        *fd = -1;
    }
}

#endif
