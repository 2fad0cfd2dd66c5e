# Thin targets. CMake does the building, and the scripts in ci/ the rest.
.PHONY: all run test test-long guest firmware install packages verifier clean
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
	ci/install-deps run test package
	ci/test long

guest: build/build.ninja
	cmake --build build --target guest

# For real SEV-SNP and TDX hosts. Simulation needs none.
firmware:
	kernels/firmware/build-firmware build/firmware
	$(MAKE) --no-print-directory guest

# After `make all`, so that only this step needs sudo.
PREFIX ?= /usr/local
install:
	cmake --install build --prefix $(PREFIX)

packages:
	ci/install-deps run package
	$(MAKE) --no-print-directory firmware all
	ci/package

# cc-verify and libccverify alone, in build-verifier/.
verifier:
	ci/install-deps verifier
	cmake -G Ninja -B build-verifier -DCC_VERIFY_ONLY=ON
	cmake --build build-verifier

build/build.ninja:
	cmake -G Ninja -B build -DCC_TESTS=OFF

clean:
	rm -rf build build-*/
