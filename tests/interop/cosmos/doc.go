// Package cosmos lets a real Cosmos node write the files that reknit checks, and judge what it mends.
package cosmos
