#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf report --unwind-stats

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

cat >deep.c <<'EOF'
void work(int ms);

void big_frame(void)
{
	volatile char pad[SIZE];

	for (unsigned int i = 0; i < sizeof(pad); i++)
		pad[i] = 0;
	work(100);
}
EOF
echo 'void big_frame(void); int main(void) { big_frame(); return 0; }' >caller.c
build -fPIC -shared -DSIZE=20000 deep.c -o libdeep.so
build -rdynamic caller.c work.c ./libdeep.so -o prog

# Keep the environment, which is on the stack too, out of the size.
record env -i ./prog
stats "small dump" --comms prog
shows "^# Event 'cpu-clock:u': [0-9]+ samples, [0-9]+ user stacks \(dwarf,4096\)"
shows "${MOST}dump full$"
shows "$MOST  /.*/libdeep.so$"
shows 'Remedy: Record with --call-graph dwarf,(2[0-9]|3[0-6])[0-9]{3}\.$'
[ "$(awk '/dump full$/ { print $2 }' stats)" = \
  "$(perf script -i perf.data --comms prog -F unwind -q | grep -c 'dump full')" ] ||
	fail "perf script counts differently"

dump=$(sed -n 's/.*Record with --call-graph dwarf,\([0-9]*\).*/\1/p' stats) record env -i ./prog
stats "the suggested size"
shows "${MOST}complete$"

stats "--max-stack" --max-stack 2
shows "${MOST}max stack$"
shows 'Remedy: Leave out --max-stack'

mv libdeep.so elsewhere
rm -rf .debug
stats "library gone"
shows "${MOST}binary missing or changed$"
shows "$MOST  /.*/libdeep.so$"
shows 'Remedy: .*perf buildid-cache --add'
perf buildid-cache --add elsewhere
stats "library in the cache"
shows "${MOST}complete$"

build -fPIC -shared -DSIZE=100000 deep.c -o libdeep.so
dump=65528 record ./prog
stats "the largest dump"
shows 'Record with --call-graph dwarf' 0
shows 'are deeper than the largest dump'
record ./prog
stats "a frame that no dump can hold"
shows 'call-graph dwarf,|--unwind' 0

event=cpu-clock:u,task-clock/call-graph=no/u record ./prog
stats "two events"
shows "^# Event 'cpu-clock:u'.* user stacks"
shows "^# Event 'task-clock.* no user call chains"

perf record -q -e cpu-clock:u --no-bpf-event --call-graph dwarf -o - ./prog >pipe.data
stats "pipe" -i - <pipe.data
shows "${MOST}dump full$"

if perf check feature -q zstd; then
	perf record -q -z -e cpu-clock:u --no-bpf-event --call-graph dwarf -o perf.data ./prog
	stats "compressed"
	shows "${MOST}dump full$"
fi

if have libdw && [ "$(uname -m)" = x86_64 ]; then
	build -fno-omit-frame-pointer -fno-asynchronous-unwind-tables main.c work.c -o guess
	record ./guess
	stats "frame pointers but no CFI"
	shows "${MOST}complete$"
fi

event=dummy:u record true
stats "no samples"
shows . 0
grep -q 'has no samples' messages || fail "no message for a recording without samples"

! perf report -i perf.data --unwind-stats --stats 2>messages || fail "--stats is accepted too"

finish
