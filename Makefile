# SPDX-License-Identifier: GPL-2.0

# Debian's own, because its packages provide pytest and the linters.
PYTHON ?= /usr/bin/python3
RUN = PYTHONPATH=scripts $(PYTHON) -m
PYTEST = $(RUN) pytest --numprocesses auto
RELEASES = tests/kernel/test_releases.py
BACKPORTS = tests/kernel/test_backports.py tests/kernel/test_distro.py tests/kernel/test_fred.py
PERF = tests/perf tests/packaging
EACH_PATCH = tests/perf/test_unwind.py::test_patch_builds_and_is_needed_by_its_tests

export PREFIX ?= /usr/local
export DESTDIR

COMMANDS = demo apply patches backports selftest perf deb dist checkout export fold mail \
	bench-kernel test-packages
FULL = test-kernel test-backports test-perf test-perf-patches
.PHONY: help python check test test-full $(FULL) test-releases bench bench-perf bench-runtimes \
	install clean $(COMMANDS)
.NOTPARALLEL:

define HELP
make demo                  build, boot and record; show broken stacks before and after
make check                 the linters and the unit tests, with no guest
make test                  also the tests that build and boot
make test-kernel           the kernel series: each prefix, mutations, stress and the build matrix
make test-backports        each base of it, also with a distribution's mitigations and with FRED
make test-perf             the perf series with sanitizers and all runtimes, and the packages
make test-perf-patches     build each patch of the perf series, and run its tests
make test-full             those four, one after the other
make test-releases         patch, build and boot each version of Linux that Debian has
make apply TREE=dir        patch your kernel tree
make patches TREE=dir      build/patches, or OUT=dir: the patches for that tree, with a quilt series
make selftest              build/precise_regs: is the running kernel affected?
make perf                  build/perf, with the tools series and all features
make install               precise-perf, precise_regs and precise-check; takes PREFIX and DESTDIR
make deb                   the same as a Debian package, in build/
make dist                  the same as a tarball that runs anywhere, in build/
make checkout BASE=7.3     trees/7.3, with the series as commits
make export BASE=7.3       from that tree back to patches/7.3
make fold BASE=perf        put your edits under tools/ into the patches that they belong to
make backports             write patches/6.* again, from patches/7.3 and patches/variants
make mail BASE=7.3         build/mail/7.3, ready to send; SIGNOFF=1 adds your Signed-off-by
make bench                 the figures in the docs; or bench-kernel, bench-perf, bench-runtimes
make clean                 empty build/, except for the mail; trees/ and the cache stay
lab/run --help             run any command on an emulated PMU

BASE is 7.3 (the default), 6.18, 6.12, 6.1, perf or refuse.
demo, apply, patches, selftest and mail take the whole kernel series. PART=name takes one part and
those that it needs: sizes, fix, entry, regs-intr or shstk. STABLE=1 takes sizes and fix.
mail BASE=perf takes the parts in patches/perf/parts in the same way.
mail PATCH='words' writes the one patch that has those words in its subject.
endef

help:
	@: $(info $(HELP))

$(COMMANDS): python
	@$(RUN) precise $@

check: test-packages
	@$(PYTEST) -m 'not full' tests/test_lint.py tests/host tests/queue/test_series.py \
		tests/queue/test_trees.py::test_source_files_and_patches_agree

test: test-packages
	@$(PYTEST) -m 'not full'

test-full: $(FULL)

test-kernel: test-packages
	@$(PYTEST) $(addprefix --ignore ,$(RELEASES) $(BACKPORTS) $(PERF))

test-backports: test-packages
	@$(PYTEST) $(BACKPORTS)

test-perf: test-packages
	@$(PYTEST) $(PERF) --deselect $(EACH_PATCH)

test-perf-patches: test-packages
	@$(PYTEST) $(EACH_PATCH)

# One at a time, since each build uses all cores.
test-releases: test-packages
	@$(RUN) pytest --verbose $(RELEASES)

bench: bench-kernel bench-perf bench-runtimes

bench-perf: python
	@$(RUN) precise.bench.perf_speed
	@$(RUN) precise.bench.record_cost

bench-runtimes: python
	@$(RUN) precise.bench.runtime_table

# By file, so that 'sudo make install' does not build again in root's cache.
build/perf: $(wildcard patches/perf/*) $(shell find tools/perf -type f) \
		packaging/check-workload.c packaging/flamegraph.html scripts/precise/build/viewer.py \
		scripts/precise/build/shipped.py
	@$(MAKE) --no-print-directory perf

build/precise_regs: $(wildcard tools/testing/selftests/perf_events/*)
	@$(MAKE) --no-print-directory selftest

install: build/perf build/precise_regs
	packaging/install "$$DESTDIR$$PREFIX"

# The sender may have edited the mail.
clean:
	[ ! -d build ] || find build -mindepth 1 -maxdepth 1 ! -name mail -exec rm -rf {} +

python:
	@command -v $(PYTHON) >/dev/null || scripts/install-python
