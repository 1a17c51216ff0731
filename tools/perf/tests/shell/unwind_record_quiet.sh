#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DWARF unwind: a successful recording prints no error

# shellcheck source=lib/unwind.sh
. "$(dirname "$0")/lib/unwind.sh"

perf record -N -e cpu-clock:u --call-graph dwarf -o perf.data true 2>messages
checks=$((checks + 1))
! grep -E 'ERROR|Failed' messages || fail "perf record complains"
finish
