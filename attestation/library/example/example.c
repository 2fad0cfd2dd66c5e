/* Checks that evidence is genuine and answers a challenge.
 *
 *     cc example.c $(pkg-config --cflags --libs ccverify) -o example
 *     ./example report.bin collateral/ "the challenge"
 */
#include <cc/verify.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: example EVIDENCE COLLATERAL CHALLENGE\n");
        return 2;
    }
    cc_error err;
    cc_verifier *verifier = NULL; /* A server keeps this one, and shares it between threads. */
    cc_policy *policy = NULL;
    cc_request *request = NULL;
    cc_verdict *verdict = NULL;

    bool accepted =
        cc_verifier_new(&verifier, &err) && cc_verifier_load_collateral(verifier, argv[2], &err) &&
        cc_policy_new(&policy, &err) &&
        cc_policy_expect(policy, CC_FIELD_REPORT_DATA, argv[3], strlen(argv[3]), &err) &&
        cc_request_load(argv[1], &request, &err) &&
        cc_verify(verifier, request, policy, time(NULL), &verdict, &err);

    if (accepted) {
        printf("accepted %s evidence: %s\n", cc_verdict_kind(verdict), cc_verdict_message(verdict));
    } else if (verdict != NULL) {
        printf("rejected by the %s check: %s\n", cc_verdict_failed_check(verdict), err.message);
    } else {
        fprintf(stderr, "%s\n", err.message);
    }

    cc_verdict_free(verdict);
    cc_request_free(request);
    cc_policy_free(policy);
    cc_verifier_free(verifier);
    return accepted ? 0 : 1;
}
