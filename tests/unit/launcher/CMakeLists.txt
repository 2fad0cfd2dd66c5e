cc_unit_test(launcher_plan SOURCES plan.c LIBRARIES cc_launcher)
