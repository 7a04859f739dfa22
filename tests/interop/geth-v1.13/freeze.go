// Command freeze has geth v1.13's own code move all but the newest blocks to its freezer, which
// that version does unasked only at an age of 90,000.
//
//	freeze CHAINDATA KEPT
package main

import (
	"log"
	"os"
	"path/filepath"
	"strconv"

	"github.com/ethereum/go-ethereum/core/rawdb"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: freeze CHAINDATA KEPT")
	}
	kept, err := strconv.ParseUint(os.Args[2], 10, 64)
	check(err)
	ancient := filepath.Join(os.Args[1], "ancient")
	db, err := rawdb.Open(rawdb.OpenOptions{Directory: os.Args[1], AncientsDirectory: ancient})
	check(err)
	check(db.(interface{ Freeze(uint64) error }).Freeze(kept))
	check(db.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
