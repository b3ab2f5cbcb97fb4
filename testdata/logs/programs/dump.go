// Parks two goroutines, and prints the goroutine profile at the debug level of its argument.
package main

import (
	"os"
	"runtime/pprof"
	"time"
)

type Pool struct{ jobs chan int }

func (pool *Pool) take() int { return <-pool.jobs }

//go:noinline
func (pool *Pool) Wait() { pool.take() }

func main() {
	pool := &Pool{make(chan int)}
	for i := 0; i < 2; i++ {
		go pool.Wait()
	}
	time.Sleep(100 * time.Millisecond)
	pprof.Lookup("goroutine").WriteTo(os.Stdout, int(os.Args[1][0]-'0'))
}
