// SPDX-License-Identifier: GPL-2.0
// Keep the garbage collector at work. With an argument, write the runtime's own profile there.
package main

import (
	"os"
	"runtime/pprof"
	"time"
)

type node struct{ left, right *node }

var kept [16]*node

//go:noinline
func grow(depth int) *node {
	if depth == 0 {
		return &node{}
	}
	return &node{grow(depth - 1), grow(depth - 1)}
}

func main() {
	if len(os.Args) > 1 {
		file, _ := os.Create(os.Args[1])
		pprof.StartCPUProfile(file)
		defer pprof.StopCPUProfile()
	}
	done := make(chan bool)
	for i, end := 0, time.Now().Add(1500*time.Millisecond); time.Now().Before(end); i++ {
		go func() { kept[i%len(kept)] = grow(14); done <- true }()
		<-done
	}
}
