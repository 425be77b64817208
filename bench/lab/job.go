package lab

// Job tells a peer's process what to run.
type Job struct {
	Load
	Mock     string `json:"mock"`
	Database string `json:"database"`
	Steps    int    `json:"steps"`
}
