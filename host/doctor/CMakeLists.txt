add_library(cc_doctor STATIC apparmor.c checks.c doctor.c platform.c probe.c software.c)
target_link_libraries(cc_doctor PUBLIC cc_link)
