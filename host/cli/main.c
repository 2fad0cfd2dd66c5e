/* cc-sandbox: the user's command line. It does everything through the broker's API. */
#include <curl/curl.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "host/cli/cli.h"

static const struct {
    const char *name;
    cc_subcommand *run;
    const char *summary;
} commands[] = {
    {"run", cc_command_run, "run a command in a new attested microVM"},
    {"create", cc_command_create, "make a sandbox that outlives the command"},
    {"ls", cc_command_ls, "list sandboxes"},
    {"exec", cc_command_exec, "run a command in one"},
    {"shell", cc_command_shell, "open a shell in one"},
    {"cp", cc_command_cp, "copy files into or out of one"},
    {"inspect", cc_command_inspect, "show one, and its attestation"},
    {"kill", cc_command_kill, "destroy one"},
    {"mcp", cc_command_mcp, "offer sandboxes to a coding agent, as MCP tools"},
    {"secret", cc_command_secret, "store, list and remove secrets"},
    {"image", cc_command_image, "import, build, list and remove images"},
    {"pause", cc_command_pause, "save a sandbox, sealed, and destroy its VM"},
    {"resume", cc_command_resume, "restore a paused sandbox on a fresh attested guest"},
    {"fork", cc_command_fork, "copy a running sandbox"},
    {"snapshot", cc_command_snapshot, "make, list, remove and roll back to snapshots"},
    {"policy", cc_command_policy, "say what sandboxes may reach and use"},
    {"approval", cc_command_approval, "show and decide the calls that wait for a person"},
    {"webhook", cc_command_webhook, "have approvals announced to a URL"},
    {"tool", cc_command_tool, "register the MCP servers that sandboxes may call"},
    {"audit", cc_command_audit, "search and verify the audit log"},
    {"receipt", cc_command_receipt, "get the signed record of a sandbox's session"},
    {"stop", cc_command_stop, "the kill switch: stop a sandbox, thread, user or tenant"},
    {"console", cc_command_console, "open the console in a browser"},
    {"login", cc_command_login, "use a team's broker"},
    {"logout", cc_command_logout, "go back to the embedded broker"},
    {"tenant", cc_command_tenant, "add tenants, and set their quotas"},
    {"user", cc_command_user, "add, list and remove users"},
    {"key", cc_command_key, "create, list and revoke API keys"},
    {"host", cc_command_host, "list the fleet's hosts"},
    {"drain", cc_command_drain, "move every sandbox off a host"},
    {"demo", cc_command_demo, "search a plain and a sealed snapshot for a secret"},
    {"release", cc_command_release, "choose which guest releases are trusted"},
    {"doctor", cc_command_doctor, "check that a host can launch confidential VMs"},
    {"selftest", cc_command_selftest, "boot, attest, release a canary, and try each refusal"},
    {"bench", cc_command_bench, "measure start-up beside its floor"},
    {"broker", cc_command_broker, "stop the broker"},
};

static void print_usage(FILE *out) {
    (void)fputs("Usage: cc-sandbox COMMAND [ARGUMENT]...\n\n", out);
    for (size_t i = 0; i < CC_COUNT(commands); i++) {
        (void)fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
    }
    (void)fputs("\nEach has a --help. Example: cc-sandbox run --tee sim -- uname -a\n", out);
}

/* A closed standard descriptor would be taken by the first socket, and the command fed from it. */
static bool fill_standard_descriptors(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) {
            return false;
        }
    }
    return true;
}

int main(int argc, char **argv) {
    cc_json_wipe_on_free();
    if (!fill_standard_descriptors() || signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
        curl_global_init(CURL_GLOBAL_NOTHING) != CURLE_OK) {
        cc_say("cannot start");
        return CC_STATUS_RUN_FAILED;
    }
    const char *name = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < CC_COUNT(commands); i++) {
        if (strcmp(name, commands[i].name) == 0) {
            return commands[i].run(argc - 1, argv + 1);
        }
    }
    if (strcmp(name, "--version") == 0) {
        return puts("cc-sandbox " CC_VERSION) < 0;
    }
    bool asked = strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0;
    if (!asked && argc > 1) {
        cc_say("there is no command \"%.40s\"", name);
    }
    print_usage(asked ? stdout : stderr);
    return asked ? CC_STATUS_OK : CC_STATUS_USAGE;
}
