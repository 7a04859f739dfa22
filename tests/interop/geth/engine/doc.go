// Package engine compares reknit-lsm with the storage engines that geth uses. The engines write
// the databases and say what is in them. tests/interop/run builds and runs it as the suite "engine".
package engine
