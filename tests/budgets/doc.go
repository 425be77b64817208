// Package budgets holds the built binary to its promises about money, against simulated providers that know the true bill. It has only tests.
//
//	go test ./tests/budgets -run TrueBill -seeds 20 -v
package budgets
