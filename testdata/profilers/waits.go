// Writes Go's profiles of a known program into the current folder, each as text and as protobuf.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

var kept [][]byte
var dropped []byte
var till sync.Mutex

func grab(size int) []byte { return make([]byte, size) }

//go:noinline
func retain() {
	for i := 0; i < 200; i++ {
		kept = append(kept, grab(65536))
	}
}

//go:noinline
func discard(depth int) {
	if depth > 0 {
		discard(depth - 1)
		return
	}
	for i := 0; i < 400; i++ {
		dropped = grab(65536)
	}
}

//go:noinline
func pay(done *sync.WaitGroup) {
	for i := 0; i < 30; i++ {
		till.Lock()
		time.Sleep(time.Millisecond)
		till.Unlock()
		time.Sleep(time.Microsecond)
	}
	done.Done()
}

func write(profile, name string, debug int) {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	defer file.Close()
	if err := pprof.Lookup(profile).WriteTo(file, debug); err != nil {
		panic(err)
	}
}

func main() {
	runtime.SetMutexProfileFraction(3)
	runtime.SetBlockProfileRate(1)
	retain()
	discard(200)
	var done sync.WaitGroup
	done.Add(3)
	for i := 0; i < 3; i++ {
		go pay(&done)
	}
	done.Wait()
	runtime.SetBlockProfileRate(0)
	runtime.GC()
	for _, profile := range []string{"heap", "mutex", "block", "threadcreate"} {
		write(profile, "go-"+profile+".txt", 1)
		write(profile, "go-"+profile+".pb.gz", 0)
	}
}
