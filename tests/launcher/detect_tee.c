/* Prints the TEE that cc-sandbox would choose on this host, or why there is none. */
#include <stdio.h>

#include "host/doctor/doctor.h"

int main(void) {
    cc_tee tee;
    cc_error err;
    bool found = cc_doctor_detect(&tee, &err);
    (void)puts(found ? cc_tee_name(tee) : err.message);
    return found ? 0 : 1;
}
