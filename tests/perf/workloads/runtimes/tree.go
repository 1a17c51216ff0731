// SPDX-License-Identifier: GPL-2.0
package main

import (
	"os"
	"syscall"
	"time"
)

var kept [][]byte
var collects = os.Getenv("GOGC") != "off"

// The garbage keeps the collector at work, which runs on another stack.
//
//go:noinline
func leaf(x int) int {
	if collects && x%4 == 0 {
		kept = append(kept[:len(kept)%100000], make([]byte, 64))
	}
	for i := 0; i < 20; i++ {
		x = (x*31 + x>>3 + i) & 0xffff
	}
	return x + extra(x)
}

//go:noinline
func left_inner(x int) int { return leaf(x) + 1 }

//go:noinline
func left_outer(x int) int { return left_inner(x) + 2 }

//go:noinline
func right_outer(x int) int { return leaf(x) + 3 }

//go:noinline
func trunk(x int) int {
	for i := 0; i < 1000; i++ {
		x = right_outer(left_outer(x + i))
	}
	return x
}

// On a busy machine, the time of day passes without enough samples.
func starved() bool {
	var usage syscall.Rusage
	return syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil && usage.Utime.Sec < 1
}

func main() {
	for end := time.Now().Add(1500 * time.Millisecond); time.Now().Before(end) || starved(); {
		trunk(1)
	}
}
