# Thin targets. CMake does the building, and the scripts in ci/ the rest.
.PHONY: all run test test-long guest firmware clean
.NOTPARALLEL:

all: guest
	cmake --build build

run:
	ci/install-deps run
	$(MAKE) --no-print-directory all
	ci/demo

test:
	ci/install-deps run test
	ci/test

test-long:
	ci/install-deps run test
	ci/test long

guest: build/build.ninja
	cmake --build build --target guest

# For real SEV-SNP and TDX hosts. Simulation needs none.
firmware:
	kernels/firmware/build-firmware build/firmware
	$(MAKE) --no-print-directory guest

build/build.ninja:
	cmake -G Ninja -B build -DCC_TESTS=OFF

clean:
	rm -rf build build-*/
