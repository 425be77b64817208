package kernel

// Served is the state of a call that Dizgin makes for a program.
type Served struct{}

// ServedRequest asks for such a call.
type ServedRequest struct{}

func (d *decider) requestServed(*Run, *ServedRequest) error { return nil }
func (d *decider) advanceServed(*Run, *Op)                  {}
func (d *decider) settleServed(*Run, *Op, *Result)          {}
