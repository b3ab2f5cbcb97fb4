// Writes a CPU profile and a heap profile of itself, with recursion and inlining in both.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var kept [][]byte

func mix(x uint64) uint64 { return x*6364136223846793005 + x>>33 }

//go:noinline
func descend(depth int, x uint64) uint64 {
	for i := 0; i < 100000; i++ {
		x = mix(x)
	}
	if depth == 0 {
		return x
	}
	return descend(depth-1, x)
}

func keep(size int) { kept = append(kept, make([]byte, size)) }

//go:noinline
func allocate(depth int) {
	keep(1 << 16)
	if depth > 0 {
		allocate(depth - 1)
	}
}

func create(name string) *os.File {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.MemProfileRate = 1
	allocate(7)
	runtime.GC()
	pprof.WriteHeapProfile(create("go-heap.pb.gz"))

	pprof.StartCPUProfile(create("go-cpu.pb.gz"))
	for start := time.Now(); time.Since(start) < time.Second; {
		descend(3, 1)
	}
	pprof.StopCPUProfile()
}
