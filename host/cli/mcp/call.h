/* One tools/call of `cc-sandbox mcp`, as its tool sees it. Each has a thread, and may block. */
#ifndef CC_HOST_CLI_MCP_CALL_H
#define CC_HOST_CLI_MCP_CALL_H

#include "host/cli/session.h"

typedef struct cc_owned cc_owned;

typedef struct {
    cc_owned *owned;
    json_t *arguments; /* An object, yet to be checked. */
    int cancelled;     /* Readable once nobody wants the answer. */
    json_t *texts;     /* The answer, to which cc_call_say() adds. */
    bool failed;       /* The answer is whole, and says that the work went wrong. */
} cc_call;

/* An error becomes the answer's last text. */
typedef bool cc_call_handler(cc_call *call, cc_error *err);
cc_call_handler cc_call_create_sandbox, cc_call_list_sandboxes, cc_call_kill_sandbox,
    cc_call_save_changes, cc_call_run_command, cc_call_read_file, cc_call_write_file,
    cc_call_edit_file, cc_call_list_files;

/* The text must be UTF-8. */
CC_MUST_USE __attribute__((format(printf, 3, 4))) bool cc_call_say(cc_call *call, cc_error *err,
                                                                   const char *format, ...);

bool cc_call_is_cancelled(const cc_call *call);

/* What the next progress notification says. */
void cc_call_progress(cc_call *call, cc_bytes line);

/* Appends bytes of a sandbox's as text: as cc_text_clean() has it, but with line feeds and tabs. */
CC_MUST_USE bool cc_append_output(cc_buffer *out, cc_bytes bytes, cc_error *err);

#endif
