#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf record --unwind gets a program that is deleted or written over

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

cat >short.c <<'EOF'
void work(int ms);

int main(void)
{
	work(8);
	return 0;
}
EOF

for i in {10..29}; do
	build -Wl,--build-id=0x123456"$i" short.c work.c -o "prog$i"
done
# shellcheck disable=SC2016
perf record -q --unwind -e cpu-clock:u -c 500000 --no-bpf-event -o perf.data \
	sh -c 'for each in prog*; do mv $each conftest; ./conftest; rm conftest; done' ||
	{ fail "perf record"; finish; }
stats "deleted" --comms conftest
shows "${MOST}complete"

build main.c work.c -o prog
build -DPAD=300 main.c work.c -o other
perf record -q --unwind -e cpu-clock:u -c 500000 --no-bpf-event -o perf.data \
	sh -c './prog; sleep 0.3; ./prog; cp other prog; ./prog; sleep 0.3; ./prog; : >prog' ||
	{ fail "perf record"; finish; }
styles=default check "both builds" '^spin ' "$WORK;$MAIN"
finish
