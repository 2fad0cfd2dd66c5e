/* The kernel's report interfaces, played on plain files by wrapping system calls at link time. */
#ifndef CC_TESTS_FAKE_KERNEL_H
#define CC_TESTS_FAKE_KERNEL_H

#include "common/bytes.h"

#define FAKE_BINDING_BYTE 0xB1 /* Fills HOST_DATA, and the TDREPORT's MRCONFIGID. */
#define FAKE_QUOTE_BYTE 0xEE   /* Fills the quote, its MRCONFIGID included. */
#define FAKE_TABLE_BYTE 0xCE

typedef struct {
    /* Set by the test. */
    const char *provider;    /* NULL: no driver has registered with configfs-tsm. */
    uint32_t table_len;      /* The size of the host's certificate table. */
    uint32_t table_claim;    /* If not 0, the host always asks for this size. */
    uint32_t status;         /* The firmware's. */
    uint32_t report_size;    /* If not 0, in place of the right one. */
    int failures;            /* So many requests fail, with... */
    int failure_errno;       /* ...this error... */
    uint32_t failure_vmm;    /* ...and this code from the host. */
    uint16_t quote_version;  /* 0: the quote is empty. */
    bool other_report_data;  /* The report answers another request. */
    bool interfering_writer; /* Someone else writes to our configfs entry. */

    /* Seen by the kernel. */
    int requests;
    int pauses;
    int open_entries;
    uint32_t vmpl;
} fake_kernel;

extern fake_kernel kernel;

#endif
