// Package programs drives real coding agents and agent libraries through the gateway, against the simulated provider.
// Each is unmodified, and is set up with the lines that the Connect page shows. make programs installs them.
// It has only tests.
package programs
