package cosmos

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"cosmossdk.io/store/rootmulti"
	dbm "github.com/cosmos/cosmos-db"
)

// victim is a stopped node that is about to be harmed.
type victim struct {
	*rand.Rand
	t    *testing.T
	past *past
	home string
}

type harm struct {
	name  string
	apply func(victim)
}

var harms = []harm{
	{"flipped-bit", func(v victim) { v.editFile(tables, v.flip) }},
	{"lost-sector", func(v victim) { v.editFile(tables, v.zeroSector) }},
	{"cut-table", func(v victim) { v.editFile(tables, v.cut) }},
	{"lost-table", func(v victim) { check(os.Remove(v.file(tables))) }},
	{"cut-manifest", func(v victim) { v.editFile("MANIFEST-*", v.cut) }},
	{"lost-current", func(v victim) { check(os.Remove(v.file("CURRENT"))) }},
	{"damaged-log", func(v victim) { v.editFile("*.log", v.zeroSector) }},
	{"cut-log", func(v victim) { v.editFile("*.log", v.cut) }},
	{"lost-node", func(v victim) { v.editNodes(1, lose) }},
	{"lost-nodes", func(v victim) { v.editNodes(2+v.IntN(49), lose) }},
	{"lost-nodes-of-any-age", func(v victim) { v.editKeys("application", "s/k:"+v.store()+"/s", 10, lose) }},
	{"altered-nodes", func(v victim) { v.editNodes(1+v.IntN(5), v.flip) }},
	{"lost-fast-entries", func(v victim) { v.editKeys("application", "s/k:"+v.store()+"/f", 20, lose) }},
	{"altered-fast-entries", func(v victim) { v.editKeys("application", "s/k:"+v.store()+"/f", 5, v.flip) }},
	{"stale-fast-entry", func(v victim) { v.put("application", "s/k:"+pick(v, []string{"bank", "void"})+"/fgone", "\x02\x01x") }},
	{"store-behind", victim.dropVersions},
	{"app-records", func(v victim) { v.editKey("application", pick(v, []string{"s/latest", fmt.Sprint("s/", pastHeight)})) }},
	{"block-records", func(v victim) { v.editKeys("blockstore", pick(v, []string{"H:", "BH:", "C:", "SC:"}), 5, v.loseOrFlip) }},
	{"block-part", func(v victim) { v.editKeys("blockstore", "P:", 1, v.loseOrFlip) }},
	{"newest-block", func(v victim) { v.editKey("blockstore", pick(v, []string{"blockStore", "SC:74", "H:74", "P:74:0"})) }},
	{"consensus-state", func(v victim) { v.editKey("state", "stateKey") }},
	{"consensus-records", func(v victim) {
		v.editKeys("state", pick(v, []string{"validatorsKey:", "consensusParamsKey:"}), 3, lose)
	}},
	{"timed-kill", victim.killSoon},
	{"kill-in-commit", victim.killInCommit},
	{"kill-and-lost-nodes", func(v victim) { v.killInCommit(); v.editNodes(1+v.IntN(5), lose) }},
}

// tables matches goleveldb's .ldb and Pebble's .sst.
const tables = "*.[ls][ds][bt]"

func pick[T any](v victim, items []T) T { return items[v.IntN(len(items))] }

func lose([]byte) []byte { return nil }

func (v victim) flip(data []byte) []byte {
	data[v.IntN(len(data))] ^= 1 << v.IntN(8)
	return data
}

func (v victim) loseOrFlip(data []byte) []byte {
	if v.IntN(2) == 0 {
		return nil
	}
	return v.flip(data)
}

func (v victim) zeroSector(data []byte) []byte {
	start := v.IntN(len(data)) / 512 * 512
	clear(data[start:min(len(data), start+pick(v, []int{512, 4096}))])
	return data
}

func (v victim) cut(data []byte) []byte { return data[:v.IntN(len(data))] }

func (v victim) store() string { return pick(v, []string{"bank", "bank", "acc", "gov"}) }

// file picks a database, the app's as often as all others together, and then a file in it.
func (v victim) file(pattern string) string {
	for {
		database := pick(v, []string{"application", "application", "application", "blockstore", "state", "tx_index"})
		files := must(filepath.Glob(filepath.Join(v.home, "data", database+".db", pattern)))
		files = slices.DeleteFunc(files, func(path string) bool { return must(os.Stat(path)).Size() == 0 })
		if len(files) > 0 {
			path := pick(v, files)
			v.t.Log("harms", path[len(v.home):])
			return path
		}
	}
}

func (v victim) editFile(pattern string, edit func([]byte) []byte) {
	path := v.file(pattern)
	check(os.WriteFile(path, edit(must(os.ReadFile(path))), 0o644))
}

func (v victim) open(name string) dbm.DB {
	return must(dbm.NewDB(name, dbm.BackendType(v.past.engine), filepath.Join(v.home, "data")))
}

func (v victim) put(name, key, value string) {
	db := v.open(name)
	defer db.Close()
	check(db.SetSync([]byte(key), []byte(value)))
}

// edit changes count of keys at random, and deletes those for which change gives nil.
func (v victim) edit(db dbm.DB, keys [][]byte, count int, change func([]byte) []byte) {
	for _, index := range v.Perm(len(keys))[:min(count, len(keys))] {
		key := keys[index]
		if count < 10 {
			v.t.Logf("harms %q", key)
		}
		if value := change(bytes.Clone(must(db.Get(key)))); value == nil {
			check(db.DeleteSync(key))
		} else {
			check(db.SetSync(key, value))
		}
	}
}

func keysUnder(db dbm.DB, prefix string) (keys [][]byte) {
	entries := must(dbm.IteratePrefix(db, []byte(prefix)))
	defer entries.Close()
	for ; entries.Valid(); entries.Next() {
		if len(entries.Value()) > 0 {
			keys = append(keys, bytes.Clone(entries.Key()))
		}
	}
	return keys
}

func (v victim) editKeys(name, prefix string, most int, change func([]byte) []byte) {
	db := v.open(name)
	defer db.Close()
	v.edit(db, keysUnder(db, prefix), 1+v.IntN(most), change)
}

func (v victim) editKey(name, key string) {
	db := v.open(name)
	defer db.Close()
	v.edit(db, [][]byte{[]byte(key)}, 1, v.loseOrFlip)
}

func nodeKey(store string, version, nonce int64) []byte {
	key := binary.BigEndian.AppendUint64([]byte("s/k:"+store+"/s"), uint64(version))
	return binary.BigEndian.AppendUint32(key, uint32(nonce))
}

// liveNodes gives the keys of a subtree, so that no harm is wasted on a node that is out of use.
func liveNodes(db dbm.DB, store string, version, nonce int64) [][]byte {
	key := nodeKey(store, version, nonce)
	value := must(db.Get(key))
	if value == nil && nonce == 1 {
		return liveNodes(db, store, version, 0)
	}
	if len(value) == 0 {
		return nil
	}
	if value[0] == 's' {
		return append(liveNodes(db, store, int64(binary.BigEndian.Uint64(value[1:])), int64(binary.BigEndian.Uint32(value[9:]))), key)
	}
	fields := bytes.NewBuffer(value)
	number := func() int64 { return must(binary.ReadVarint(fields)) }
	keys := [][]byte{key}
	if height, _ := number(), number(); height > 0 {
		for range 2 { // The key and the hash.
			fields.Next(int(must(binary.ReadUvarint(fields))))
		}
		number()
		for range 2 {
			keys = append(keys, liveNodes(db, store, number(), number())...)
		}
	}
	return keys
}

func (v victim) editNodes(count int, change func([]byte) []byte) {
	db := v.open("application")
	defer db.Close()
	v.edit(db, liveNodes(db, v.store(), rootmulti.GetLatestVersion(db), 1), count, change)
}

// dropVersions takes one store's newest versions, as a power cut does to unsynced writes.
func (v victim) dropVersions() {
	db, store := v.open("application"), v.store()
	defer db.Close()
	first := nodeKey(store, pastHeight-v.Int64N(3), 0)
	for _, key := range keysUnder(db, "s/k:"+store+"/s") {
		if bytes.Compare(key, first) >= 0 {
			check(db.DeleteSync(key))
		}
	}
}

func (v victim) killSoon() {
	r := start(v.t, "-until", pastHeight+15, v.home)
	r.await(v.t, fmt.Sprint("commit ", pastHeight+1+v.IntN(8)))
	time.Sleep(time.Duration(v.IntN(20_000)) * time.Microsecond)
	r.kill()
}

func (v victim) killInCommit() {
	if output, err := tryNode("run", "-kill-at-write", 1+v.IntN(60), "-until", pastHeight+15, v.home); err == nil {
		v.t.Fatalf("the node was not killed:\n%s", output)
	}
}
