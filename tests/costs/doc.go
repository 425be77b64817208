// Package costs tests the cost figures, findings, backtests and comparisons through a real node.
package costs
