#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: --unwind-stats for frame pointers

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

need_x86_64

record_fp() {
	perf record -q -e cpu-clock:u -c 500000 --no-bpf-event --call-graph "$1" -o perf.data ./prog
}

cat >relay.c <<'EOF'
void work(int ms);

void relay(void)
{
#ifdef CLOBBER
	asm volatile("xor %%ebp, %%ebp" : : : "rbp");
#endif
	work(100);
}
EOF
echo 'void relay(void); int main(void) { relay(); return 0; }' >caller.c
build -fPIC -shared -fomit-frame-pointer -DCLOBBER relay.c -o librelay.so
build -fno-omit-frame-pointer -rdynamic caller.c work.c ./librelay.so -o prog

record_fp fp
stats "a library without frame pointers"
shows "^# Event .* user stacks \(fp\)"
shows "${MOST}no frame pointer$"
shows "$MOST  /.*/librelay.so$"
shows '-fno-omit-frame-pointer, or record with .*--call-graph dwarf'

record ./prog
stats "the same with dumps"
shows "${MOST}complete$"

build -fPIC -shared -fno-omit-frame-pointer relay.c -o librelay.so
record_fp fp
stats "with frame pointers"
shows "${MOST}complete$"

# With no symbol for main() or its caller, don't blame the C library.
build -fno-omit-frame-pointer -s main.c work.c -o stripped
perf record -q -e cpu-clock:u -c 500000 --no-bpf-event -g -o perf.data ./stripped
mkdir root
for file in "$PWD/stripped" $(ldd stripped | grep -o '/[^ ]*'); do
	cp --parents "$(readlink -f "$file")" root
done
stats "no symbols" --symfs root
shows "${MOST}(unknown|complete)$"

record_fp fp,2
stats "two frames at most"
shows "${MOST}kernel's max stack$"

finish
