// Package interop tests the reknit binary against real geth processes and go-ethereum's own code.
// tests/interop/run builds and runs it: TestGeth… is the suite "geth", TestRepair… is "repair".
package interop
