#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: code that has neither CFI nor frame pointers

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64
have libdw || skip "needs libdw"
styles=default

# With few laps, many samples are in prologues and epilogues.
sed -i 's/pad\[0\] < 4;/pad[0] < 10000;/' work.c
for options in "-O2 -fomit-frame-pointer" "-Os -fomit-frame-pointer" "-O0"; do
	# shellcheck disable=SC2086
	build $options -fno-asynchronous-unwind-tables -DLAPS=2 -DPAD=40 main.c work.c -o prog
	record ./prog
	check "$options" '^(spin|middle) ' "(spin;)?middle;work;$MAIN"
done

# This passes on a callback's result as musl's roots do, but has a caller.
cat >apply.c <<'EOF'
#include <stdlib.h>

__attribute__((noinline)) int report(int result)
{
	exit(result);
}

int apply(int (*callback)(void))
{
	return report(callback()) + 1;
}
EOF
cat >callback.c <<'EOF'
void work(int ms);
int apply(int (*callback)(void));

int callback(void)
{
	work(60);
	return 0;
}

int main(void)
{
	return apply(callback);
}
EOF
build -fno-asynchronous-unwind-tables -fno-omit-frame-pointer -fPIC -c apply.c
build -shared apply.o -o libapply.so
for link in "$PWD/libapply.so" "apply.o -static"; do
	read -ra words <<<"$link"
	build callback.c work.c "${words[@]}" -o prog
	record ./prog
	check "$link" '^spin ' "$WORK;callback;apply;$MAIN"
	check_reason "$link" '^spin ' 'complete'
done
finish
