// Command node is a whole Cosmos chain: a baseapp over IAVL stores, under CometBFT.
//
//	node init [flags] HOME...    writes the keys and the genesis of one chain
//	node run [flags] HOME        runs until a height or a signal, and prints each app hash
//	node sync HOME NEW           makes NEW a node that has state-synced from HOME
//	node export HOME             reads the newest version with IAVL's exporter
//	node audit HOME              the same, and looks up every leaf through the tree
package main

import (
	"encoding/json"
	"flag"
	"log"
	"os"
	"path/filepath"
)

// settings are what `init` fixes for a node's life.
type settings struct {
	Engine string
	// Keep is how many versions and blocks pruning leaves, or 0 for all.
	Keep uint64
	// Grow is how many new keys each block adds, for benchmarks.
	Grow int
	// Small makes a chain whose files fit in a fixture.
	Small bool
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func readSettings(home string) (s settings) {
	check(json.Unmarshal(must(os.ReadFile(filepath.Join(home, "settings.json"))), &s))
	return s
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: node init|run|sync|export|audit [flags] HOME...")
	}
	flags := flag.NewFlagSet(os.Args[1], flag.ExitOnError)
	var s settings
	var o runOptions
	flags.StringVar(&s.Engine, "engine", "goleveldb", "goleveldb or pebbledb")
	flags.Uint64Var(&s.Keep, "keep", 0, "versions and blocks to keep, or 0 for all")
	flags.IntVar(&s.Grow, "grow", 0, "new keys in each block")
	flags.BoolVar(&s.Small, "small", false, "write little")
	extensions := flags.Int64("extensions", 0, "the height from which votes are extended")
	flags.Int64Var(&o.until, "until", 0, "exit once this block is committed")
	flags.Int64Var(&o.wrongFrom, "wrong-from", 0, "act as a wrong binary from this height on")
	flags.Int64Var(&o.upgradeAt, "upgrade-at", 0, "record an upgrade at this height")
	flags.IntVar(&o.killAtWrite, "kill-at-write", 0, "send itself SIGKILL after this many of the app's batches")
	flags.BoolVar(&o.compact, "compact", false, "compact the app's database first")
	flags.StringVar(&o.rpc, "rpc", "", "serve RPC on this address")
	flags.StringVar(&o.p2p, "p2p", "127.0.0.1:0", "listen for peers on this address")
	flags.StringVar(&o.peers, "peers", "", "persistent peers")
	check(flags.Parse(os.Args[2:]))
	switch os.Args[1] {
	case "init":
		initChain(flags.Args(), s, *extensions)
	case "run":
		run(flags.Arg(0), o)
	case "sync":
		stateSync(flags.Arg(0), flags.Arg(1))
	case "export", "audit":
		export(flags.Arg(0), os.Args[1] == "audit")
	default:
		log.Fatalf("no command %q", os.Args[1])
	}
}
