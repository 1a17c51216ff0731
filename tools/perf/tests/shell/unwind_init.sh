#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: the page fault at the entry of _init

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

cat >load.c <<'EOF'
#include <dlfcn.h>

__attribute__((noinline)) void load(void)
{
	dlclose(dlopen("./libwork.so", RTLD_NOW));
}

int main(void)
{
	for (int i = 0; i < 50; i++)
		load();
	return 0;
}
EOF
build -fPIC -shared -Wl,-z,separate-code work.c -o libwork.so
build load.c -o prog -ldl
perf record -q -e page-faults:u -c 1 -m 8M --no-bpf-event --call-graph dwarf,16384 \
	-o perf.data ./prog

for style in $styles; do
	chains "$style"
	expect "_init ($style)" '^_init .*;load;|^_init _init$' "_init;([^;]+;)+load;$MAIN"
done

finish
