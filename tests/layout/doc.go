// Package layout checks the direction of imports that docs/architecture.md describes. It has only tests.
package layout
