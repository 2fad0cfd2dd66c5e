# SPDX-License-Identifier: GPL-2.0-only
obj-y += cc_sim.o
cc_sim-y := main.o link.o snp.o tdx.o
