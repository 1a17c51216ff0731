#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: more processes and files than descriptors

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

# Each child runs in a library of its own, and none exits before all have run.
cat >crowd.c <<'EOF'
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int ran[2], leave[2];
	char c = 0;

	if (pipe(ran) || pipe(leave))
		return 1;
	for (int i = 1; i < argc; i++) {
		if (!fork()) {
			void (*work)(int ms) = dlsym(dlopen(argv[i], RTLD_NOW), "work");

			work(2);
			close(leave[1]);
			_exit(write(ran[1], &c, 1) != 1 || read(leave[0], &c, 1));
		}
		if (read(ran[0], &c, 1) != 1)
			return 1;
	}
	close(leave[1]);
	while (wait(0) > 0)
		;
	return 0;
}
EOF
build crowd.c -o prog -ldl
build -fPIC -shared work.c -o libwork.so
mkdir lib
tee lib/{1..150}.so <libwork.so >/dev/null
record ./prog lib/*.so

ulimit -n 64
check "150 processes, 64 descriptors" '^spin ' "$WORK;$MAIN"
[ "$(wc -l <selected)" -ge 300 ] || fail "too few samples have a symbol"

finish
