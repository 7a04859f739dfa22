// Command compare times go-ethereum's trie.Sync into an empty Pebble database, for
// benches/compare. Its source is a `geth db import` file, held in memory.
//
//	compare DUMP ROOT DIR CACHE_MIB
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethdb"
	"github.com/ethereum/go-ethereum/ethdb/pebble"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/ethereum/go-ethereum/trie"
)

// source has no pointers in its index, so the garbage collector never scans it.
type source struct {
	dump  []byte
	index map[common.Hash][2]int
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func load(path string) *source {
	s := &source{must(os.ReadFile(path)), map[common.Hash][2]int{}}
	rest := s.dump
	next := func() (field []byte) {
		var err error
		_, field, rest, err = rlp.Split(rest)
		check(err)
		return field
	}
	for next(); len(rest) > 0; {
		_, key, value := next(), next(), next()
		end := len(s.dump) - len(rest)
		s.index[common.BytesToHash(key)] = [2]int{end - len(value), end}
	}
	return s
}

// fetch copies and hashes the value, as a client must: trie.Sync trusts what it is fed.
func (s *source) fetch(hash common.Hash) []byte {
	span := s.index[hash]
	value := bytes.Clone(s.dump[span[0]:span[1]])
	if crypto.Keccak256Hash(value) != hash {
		log.Fatalf("the source lacks %x", hash)
	}
	return value
}

func heal(from *source, root common.Hash, db ethdb.Database) (items int) {
	sync := state.NewStateSync(root, db, nil, rawdb.HashScheme)
	commit := func() {
		batch := db.NewBatch()
		check(sync.Commit(batch))
		check(batch.Write())
	}
	accept := func(err error) {
		if !errors.Is(err, trie.ErrAlreadyProcessed) {
			check(err)
		}
		items++
	}
	for sync.Pending() > 0 {
		paths, nodes, codes := sync.Missing(1024)
		for i, hash := range nodes {
			accept(sync.ProcessNode(trie.NodeSyncResult{Path: paths[i], Data: from.fetch(hash)}))
		}
		for _, hash := range codes {
			accept(sync.ProcessCode(trie.CodeSyncResult{Hash: hash, Data: from.fetch(hash)}))
		}
		if sync.MemSize() >= ethdb.IdealBatchSize {
			commit()
		}
	}
	commit()
	return items
}

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: compare DUMP ROOT DIR CACHE_MIB")
	}
	from, root := load(os.Args[1]), common.HexToHash(os.Args[2])
	began := time.Now()
	db := rawdb.NewDatabase(must(pebble.New(os.Args[3], must(strconv.Atoi(os.Args[4])), 2048, "", false)))
	items := heal(from, root, db)
	check(db.Close())
	check(json.NewEncoder(os.Stdout).Encode(map[string]any{"seconds": time.Since(began).Seconds(), "items": items}))
}
