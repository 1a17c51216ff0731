#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: perf report --sort unwind

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

deep_program
record ./prog 40 40

stats_name="--sort unwind"
perf report -i perf.data --stdio --no-children -g none --sort unwind,sym >stats 2>messages ||
	fail "perf report"
shows '^ +[3-6][0-9]\.[0-9]+% +dump full +\[\.\] spin'
shows '^ +[3-6][0-9]\.[0-9]+% +complete +\[\.\] spin'
finish
