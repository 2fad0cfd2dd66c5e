/* What a file call says about one file. */
#ifndef CC_GUEST_SUPERVISOR_ENTRY_H
#define CC_GUEST_SUPERVISOR_ENTRY_H

#include "guest-init/supervisor/job.h"

/* Describes the last name of `path`, which `folder` holds. */
CC_MUST_USE bool cc_entry_describe(cc_job *job, int folder, const char *path, json_t **out,
                                   cc_error *err);

/* Replaces the metadata of an open file with the strings of `metadata`, which may be NULL. */
CC_MUST_USE bool cc_entry_set_metadata(cc_job *job, int fd, json_t *metadata, cc_error *err);

/* A new string. A name that is not UTF-8 has question marks for its odd bytes. */
json_t *cc_entry_text(const char *text);

/* The name in /proc of an open descriptor, for the calls that take no descriptor. */
typedef struct {
    char text[32];
} cc_fd_path;
cc_fd_path cc_fd_path_of(int fd);

#endif
