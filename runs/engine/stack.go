package engine

// growStack gives a new goroutine the stack that a call and its decision need. Left to the runtime, the stack is copied
// when it is deepest, which costs steps-postgres and step-latency 5 to 8% of their rate.
//
//go:noinline
func growStack(at int) byte {
	var room [10 << 10]byte
	room[at] = 1 // The compiler drops an array that is not used.
	return room[at+1]
}
