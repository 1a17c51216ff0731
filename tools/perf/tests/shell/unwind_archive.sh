#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf archive brings what has no build-id

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

command -v bzip2 >/dev/null || skip "needs bzip2"
command -v objcopy >/dev/null || skip "needs objcopy"

# elsewhere NAME FILE...: with those files and the cache gone, the archive makes up for them.
elsewhere() {
	perf script -i perf.data -F ip,sym,unwind >here 2>messages
	perf archive perf.data >/dev/null 2>messages || fail "$1: perf archive"
	[ ! -s messages ] || fail "$1: $(cat messages)"
	rm -r .debug "${@:2}"
	perf archive --unpack perf.data.tar.bz2 >/dev/null || fail "$1: perf archive --unpack"
	perf script -i perf.data -F ip,sym,unwind 2>messages | cmp - here || fail "$1 differs"
}

# The archive need not have the C library's debug information.
build -static -g -Wl,--build-id=none main.c work.c -o prog || skip "cannot link statically"
record ./prog
elsewhere "no build-id" prog
build -static -DPAD=400 main.c work.c -o prog
chains default
expect "another program at its path" '^spin ' "$WORK;$MAIN"

build -g inlined.c work.c -o prog
objcopy --only-keep-debug prog apart
objcopy --strip-all --add-gnu-debuglink=apart prog
record ./prog
elsewhere "a debug link" prog apart
chains default --inline
expect "a debug link" '^spin ' "$WORK;inlined;main;.*"

# It takes libdw to find that file.
if command -v dwz >/dev/null && have libdw; then
	build -g inlined.c work.c -o prog
	cp prog twin
	dwz -m "$PWD/common.debug" prog twin
	record ./prog
	perf buildid-list -i perf.data --with-hits >all
	perf buildid-list -i perf.data --collect "$PWD/none" --exclude-buildids all >listed ||
		fail "perf buildid-list --collect"
	! find none/.shared listed -type f -size +0 | grep . || fail "an excluded DSO brings files"
	elsewhere "dwz" prog common.debug
	chains default --inline
	expect "dwz" '^spin ' "$WORK;inlined;main;.*"
fi

build -static main.c work.c -o prog
record ./prog
perf buildid-list -i perf.data --collect relative >/dev/null || fail "a relative directory"
chmod 644 perf.data.tar.bz2
perf archive perf.data >/dev/null
[ "$(stat -c %a perf.data.tar.bz2)" = 600 ] || fail "others can read the archive"
rm -r .debug prog
perf archive perf.data >/dev/null 2>messages || true
grep -q "Not in the archive: $PWD/prog was not found" messages || fail "a loss goes unsaid"
finish
