package kernel

// Gate is what the gateway's gate knows of a call in a held answer.
type Gate struct{}

func (d *decider) takeOverReleased(*Run, *Op) *Op { return nil }
