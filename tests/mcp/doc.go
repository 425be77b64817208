// Package mcp drives /mcp with the official Python and TypeScript clients. It has only tests.
//
// Each client's program connects, and prints the revision and the tools as a line of JSON. For each line
// {tool, args, timeout} that it reads, it prints {progress} lines and then {result} or {raised}.
package mcp
