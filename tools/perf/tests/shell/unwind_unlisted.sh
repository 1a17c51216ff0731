#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: functions that no symbol table lists

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

# name FUNCTION: what it is called once the symbols are gone.
name() {
	printf 'prog\\+%#x' "0x$(nm whole | awk -v name="$1" '$3 == name { print $1 }')"
}

# A static program has not even dynamic symbols.
for kind in -pie -no-pie -static; do
	build -fPIE $kind main.c work.c -o whole
	strip -o prog whole
	record ./prog
	chains default
	expect "$kind" "^$(name spin) " "$(name spin);$(name middle);$(name work);$(name main);.*"
done

if command -v objdump >/dev/null; then
	stats_name=annotate
	perf annotate -i perf.data --stdio -s "$(name spin | tr -d '\\')" >stats 2>messages ||
		fail "perf annotate"
	shows 'Source code & Disassembly of prog'
	grep -qE '^ +[0-9.]+ +: +[0-9a-f]+: ' stats || fail "perf annotate shows no instruction"
fi

# In another build, such a name would be that of another function.
perf diff perf.data perf.data >compared 2>messages || fail "perf diff"
grep -q ' prog ' compared && ! grep 'prog+' compared || fail "perf diff goes by made-up names"

printf '[core]\nunlisted-symbols = false\n' >config
PERF_CONFIG=config chains default
expect "switched off" '^\[unknown\] ' '[^+]+'

# The function before it must not lend its name to one that has no FDE.
cat >bare.c <<'EOF'
int main(void)
{
	void bare(void);

	bare();
	return 0;
}
EOF
cat >loop.c <<'EOF'
void bare(void)
{
	for (volatile int i = 0; i < 300000000; i++)
		;
}
EOF
cc -O2 -fno-asynchronous-unwind-tables -fno-unwind-tables -c loop.c
build -s bare.c loop.o -o prog
record ./prog
chains default
expect "no FDE" '^\[unknown\] ' '\[unknown\].*'

# Nor does another program lend its functions.
build -s -Wl,--build-id=none main.c work.c -o prog
record ./prog
build -s -Wl,--build-id=none -DPAD=400 main.c work.c -o other
cat other >prog
chains default
checks=$((checks + 1))
! grep 'prog+' chains || fail "a file that has changed gives names"
finish
