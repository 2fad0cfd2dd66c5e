/* cc-sandbox exec and shell: a command in a sandbox that exists. */
#include <signal.h>
#include <string.h>

#include "common/text.h"
#include "host/cli/command.h"
#include "host/cli/sandbox_options.h"

static const char help[] =
    "Usage: cc-sandbox exec [OPTION]... SANDBOX [--] COMMAND [ARGUMENT]...\n"
    "       cc-sandbox shell [OPTION]... SANDBOX\n"
    "Input, output and signals pass through. The exit status is the command's, or 125 if\n"
    "cc-sandbox itself fails or the time is up. `shell` is a login shell, on a terminal if you "
    "are.\n"
    "\n"
    "  -e, --env NAME[=VALUE]     set a variable, or pass on one of yours\n"
    "  --timeout SECONDS          kill the command after this long\n"
    "  --json                     give it no input, and print {exitCode, stdout, "
    "stderr}\n" CC_COMMAND_HELP "\n"
    "Example: cc-sandbox exec \"$(cc-sandbox create --tee sim)\" -- uname -a\n";

static char *const login_shell[] = {"/bin/sh", "-c",
                                    "test -x /bin/bash && exec /bin/bash -l; exec /bin/sh -l"};

static bool apply_option(cc_command *command, int option, cc_error *err) {
    uint64_t seconds = 0;
    if (option != CC_OPTION_TIMEOUT) {
        return option == 'e' ? cc_set_variable(command->variables, optarg, err)
                             : cc_command_option(command, option, optarg);
    }
    bool read = cc_number_parse(optarg, "--timeout", 1, CC_TIMEOUT_MAX_S, &seconds, err);
    command->timeout_s = (unsigned)seconds;
    return read;
}

static bool parse(cc_command *command, int argc, char **argv, const char **id, bool *as_json,
                  cc_error *err) {
    static const struct option known[] = {CC_COMMAND_OPTIONS,
                                          {"env", required_argument, NULL, 'e'},
                                          {"timeout", required_argument, NULL, CC_OPTION_TIMEOUT},
                                          {"json", no_argument, NULL, 'j'},
                                          {0}};
    /* Options may stand on either side of the sandbox's id. */
    while (optind < argc) {
        for (int option;
             (option = cc_next_option(argc, argv, "+:e:" CC_COMMAND_LETTERS, known, err)) != -1;) {
            *as_json |= option == 'j';
            if (option != 'j' && !apply_option(command, option, err)) {
                return false;
            }
        }
        bool dashes = strcmp(argv[optind - 1], "--") == 0;
        bool had_id = *id != NULL;
        *id = had_id || optind == argc ? *id : argv[optind++];
        if (had_id || dashes) {
            break;
        }
    }
    command->words = argv + optind;
    command->word_count = argc - optind;
    return *id != NULL || CC_FAIL(err, CC_ERR_USAGE, "name a sandbox: `cc-sandbox ls` lists them");
}

static int execute(int argc, char **argv, bool is_shell) {
    if (cc_print_help(argc < 2 ? argc : 2, argv, help)) {
        return CC_STATUS_OK;
    }
    CC_AUTO(json_t) *variables = json_object();
    CC_AUTO(cc_session) session = {0};
    cc_command command = {.variables = variables, .terminal = is_shell && isatty(STDIN_FILENO)};
    cc_error err;
    const char *id = NULL;
    bool as_json = false;
    int status = 0;
    (void)signal(SIGINT, SIG_DFL);
    bool read = parse(&command, argc, argv, &id, &as_json, &err) &&
                (!is_shell || cc_no_more_words(argc, argv, &err));
    if (is_shell) {
        command.words = login_shell;
        command.word_count = CC_COUNT(login_shell);
    }
    return read && cc_command_check(&command, &err) && cc_session_join(&session, id, &err) &&
                   (as_json ? cc_command_print_json : cc_command_attach)(&command, &session,
                                                                         &status, &err)
               ? status
               : cc_command_failed(&command, &err);
}

int cc_command_exec(int argc, char **argv) {
    return execute(argc, argv, false);
}

int cc_command_shell(int argc, char **argv) {
    return execute(argc, argv, true);
}
