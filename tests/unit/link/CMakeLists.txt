cc_unit_test(link SOURCES link.c LIBRARIES cc_link)
cc_unit_test(link_vm SOURCES vm.c LIBRARIES cc_link)
