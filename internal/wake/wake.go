// Package wake tells a loop that it has work, without waiting for it.
package wake

// Up signals on a channel with room for one. Signals that the loop has not taken merge into one.
func Up(loop chan<- struct{}) {
	select {
	case loop <- struct{}{}:
	default:
	}
}
