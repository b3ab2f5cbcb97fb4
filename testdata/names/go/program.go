package main

func inner(state uint64) uint64 { return (state ^ state>>7) * 6364136223846793005 }

func outer(state uint64) uint64 { return inner(state) + inner(state+1) }

//go:noinline
func spin(state uint64) uint64 {
	for i := 0; i < 1000; i++ {
		state = outer(state)
	}
	return state
}

func main() { println(spin(7)) }
