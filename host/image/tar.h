/* Scope cleanup and error reporting for libarchive. */
#ifndef CC_IMAGE_TAR_H
#define CC_IMAGE_TAR_H

#include <archive.h>
#include <archive_entry.h>

#include "common/cleanup.h"
#include "common/error.h"

typedef struct archive cc_archive;
typedef struct archive_entry cc_archive_entry;
CC_DEFINE_DROP(cc_archive, archive_free)
CC_DEFINE_DROP(cc_archive_entry, archive_entry_free)

/* libarchive's last message. */
const char *cc_tar_problem(cc_archive *archive);

/* A writer of pax archives to `fd`, which takes names as bytes. */
CC_MUST_USE bool cc_tar_writer_new(int fd, cc_archive **out, cc_error *err);

#endif
