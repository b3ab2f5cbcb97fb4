// Spends its time where the runtime leaves the goroutine's stack: in the allocator, the scheduler and the clock.
package main

import (
	"runtime"
	"time"
)

var kept [][]byte

func main() {
	for i := 0; i < 200000; i++ {
		kept = append(kept, make([]byte, 100+i%3000))
		if len(kept) > 5000 {
			kept = nil
		}
		time.Now()
		runtime.Gosched()
	}
}
