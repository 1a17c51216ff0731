#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: the build-id decides which file is read

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

build main.c work.c -o prog
record ./prog

rm prog
build -DPAD=64 main.c work.c -o prog
check "rebuilt, original in the cache" '^spin ' "$WORK;$MAIN"

if command -v objcopy >/dev/null; then
	build -g main.c work.c -o prog
	record ./prog
	rm -rf .debug
	objcopy --only-keep-debug prog symbols
	perf buildid-cache --add symbols
	check "a debug file in the cache" '^spin ' "$WORK;$MAIN"
fi

# The leaf is all that can be known now, and perf has to say why.
only_leaf() {
	for style in $styles; do
		chains "$style"
		expect "$1 ($style)" '^(spin|\[unknown\]) ' '[^;]+'
		[ "$(grep -c "/prog $2" messages)" -eq 1 ] || fail "$1 ($style): not one message"
	done
}

# Static and without clock(), so that every sample is in the file that goes bad.
cat >main.c <<'EOF'
void middle(void);

int main(void)
{
	for (int i = 0; i < 500; i++)
		middle();
	return 0;
}
EOF
can_build -static || finish
rm -rf prog .debug
build -static -Wl,--eh-frame-hdr main.c work.c -o prog
record ./prog
rm -rf .debug
mv prog original

build -static -Wl,--eh-frame-hdr -DPAD=64 main.c work.c -o prog
only_leaf "rebuilt, original gone" "has changed"

for size in 10 100 5000 $(($(wc -c <original) / 2)); do
	head -c "$size" original >prog
	only_leaf "cut to $size bytes" "is truncated"
done

rm prog
only_leaf "removed" "was not found"

finish
