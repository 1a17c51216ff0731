#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: libraries that take turns at one address

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

cat >loader.c <<'EOF'
#include <dlfcn.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		void (*work)(int ms) = dlsym(library, "work");

		work(30);
		dlclose(library);
	}
	return 0;
}
EOF
build loader.c -o prog -ldl
# The same instructions at the same addresses, but with different frames.
build -fPIC -shared -DPAD=64 work.c -o one.so
build -fPIC -shared -DPAD=96 work.c -o two.so
record ./prog ./one.so ./two.so ./one.so ./two.so
if have libunwind; then
	styles=libunwind check "dlclose" '^spin ' "$WORK;$MAIN"
fi
styles=default check "dlclose" '^spin ' "$WORK;$MAIN"

finish
