#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a running program whose files are replaced

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

cat >long.c <<'EOF'
#include <unistd.h>

void work(int ms);

int main(void)
{
	close(1);
	work(5000);
	return 0;
}
EOF

start() {
	rm -rf .debug
	build -fPIC -shared work.c -o libwork.so
	build long.c ./libwork.so -o prog
	build -fPIC -shared -DPAD=64 work.c -o libwork.new
	build -O0 long.c ./libwork.so -o prog.new
	{ read -r pid; cat; } < <(sh -c 'echo $$; exec ./prog')
}

# Only the program itself can be opened without privileges.
replace='mv prog.new prog'
[ "$(id -u)" -ne 0 ] || replace="$replace; mv libwork.new libwork.so"

start
sh -c "$replace"
attach "$pid" sleep 0.2
check "before the recording" '^spin ' "$WORK;$MAIN"

start
attach "$pid" sh -c "sleep 0.2; $replace"
check "during the recording" '^spin ' "$WORK;$MAIN"
finish
