// Package chaos runs the built binary under load while processes are killed and frozen, the database
// restarts and the disk fills, and then checks the books. Flags set the size; see docs/operations.md.
package chaos
