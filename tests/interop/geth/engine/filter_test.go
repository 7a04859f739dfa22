package engine

import (
	"bytes"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	pebble1 "github.com/cockroachdb/pebble"
	bloom1 "github.com/cockroachdb/pebble/bloom"
	"github.com/cockroachdb/pebble/sstable"
	pebble2 "github.com/cockroachdb/pebble/v2"
	bloom2 "github.com/cockroachdb/pebble/v2/bloom"
	"github.com/ethereum/go-ethereum/ethdb"
	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/filter"
	"github.com/syndtr/goleveldb/leveldb/opt"
)

// A key that a new table's filter lacked would be absent, or show an older value.
func TestFiltersOfNewTables(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		w := newWorkload(0, 0)
		keys := w.keysOfEveryLength(12_000)
		var old, logged []operation
		for i, key := range keys {
			if i%4 != 0 {
				old = append(old, operation{put, key, []byte("old")})
			}
			switch {
			case i%500 == 0:
				// A large value leaves spans of LevelDB's file in which no block starts.
				value := make([]byte, 20_000)
				w.Read(value)
				logged = append(logged, operation{put, key, value})
			case i%3 == 0:
				logged = append(logged, operation{put, key, w.value(key, 1+w.Intn(100))})
			case i%3 == 1:
				logged = append(logged, operation{remove, key, nil})
			}
		}
		wipe := []operation{{removeRange, []byte{0x90}, []byte{0xa0}}}

		for _, c := range []struct {
			name   string
			logged []operation
			harm   func(v victim)
		}{
			{"every table", slices.Concat(wipe, logged), victim.flipEveryTable},
			{"range deletions alone", wipe, victim.flipEveryTable},
			{"lost manifest", logged, func(v victim) { v.remove(v.manifest()) }},
		} {
			t.Run(c.name, func(t *testing.T) {
				o := original{engine: e, dir: t.TempDir()}
				session(t, e.openAsGeth, o.dir, old)
				session(t, e.openAsGeth, o.dir, c.logged)
				o.contents = contentsOf(t, e, o.dir)
				v := o.victim(t, 0)
				c.harm(v)
				before := names(t, v.dir)
				r := openReader(t, v.dir)
				r.ask("verify")
				r.ask("rewrite")
				r.close()

				judge, err := e.open(clone(t, v.dir), leastCache)
				check(t, err)
				defer judge.Close()
				requireLookups(t, judge, keys, o.contents)
				r = openReader(t, v.dir)
				for i, value := range r.get(keys) {
					if !bytes.Equal(value, o.contents[string(keys[i])]) {
						t.Fatalf("the reader has %.20x for %x", value, keys[i])
					}
				}

				var written int
				for _, table := range list(t, v.dir, "*.[sl][sd][tb]") {
					if !slices.Contains(before, filepath.Base(table)) {
						written++
						if e.isPebble {
							requirePebblesOwnFilter(t, table)
						}
					}
				}
				if written == 0 {
					t.Fatal("no table was written")
				}
				absent := make([][]byte, len(keys))
				for i, key := range keys {
					absent[i] = append(bytes.Clone(key), "absent"...)
				}
				rejected, passed := askFilters(t, e, v.dir, absent)
				t.Logf("%d new tables: filters rejected %d lookups and passed %d", written, rejected, passed)
				// The range deletion spans a sixteenth of the keys. About 1% of absent keys pass.
				if rejected < int64(len(absent))/20 || passed > rejected/30 {
					t.Fatal("the filters do not spare the lookups of absent keys")
				}
			})
		}
	})
}

// keysOfEveryLength has random bytes, since the engines differ in how they hash a last byte of
// 0x80 or more in a key whose length is not a multiple of 4.
func (w workload) keysOfEveryLength(count int) (keys [][]byte) {
	unique := map[string]bool{}
	for i := 0; len(unique) < count; i++ {
		key := make([]byte, 1+i%68)
		w.Read(key)
		unique[string(key)] = true
	}
	for _, key := range slices.Sorted(maps.Keys(unique)) {
		keys = append(keys, []byte(key))
	}
	return keys
}

// flipEveryTable loses nothing, and has a rewrite replace them all.
func (v victim) flipEveryTable() {
	for _, table := range list(v.t, v.dir, "*.[sl][sd][tb]") {
		v.flip(table, 0)
	}
}

// requireLookups reads each key on its own. Unlike a scan, that goes through the filters.
func requireLookups(t *testing.T, db ethdb.KeyValueReader, keys [][]byte, want map[string][]byte) {
	t.Helper()
	for _, key := range keys {
		value, isPresent := want[string(key)]
		got, err := db.Get(key)
		if isPresent != (err == nil) || !bytes.Equal(got, value) {
			t.Fatalf("get %x: got %.20x (%v), want %.20x (present: %t)", key, got, err, value, isPresent)
		}
	}
}

// requirePebblesOwnFilter compares a table's filter with the one that Pebble makes of its keys.
func requirePebblesOwnFilter(t *testing.T, path string) {
	t.Helper()
	block := layoutOf(t, path).Filter
	if isInLevel6(t, path) {
		if block.Length != 0 {
			t.Fatalf("%s has a filter that Pebble never reads", path)
		}
		return
	}
	data, policy := read(t, path), bloom1.FilterPolicy(10)
	table, err := sstable.NewMemReader(data, sstable.ReaderOptions{})
	check(t, err)
	defer table.Close()
	it, err := table.NewIter(nil, nil)
	check(t, err)
	defer it.Close()
	own := policy.NewWriter(pebble1.TableFilter)
	for key, _ := it.First(); key != nil; key, _ = it.Next() {
		own.AddKey(key.UserKey)
	}
	if !bytes.Equal(data[block.Offset:][:block.Length], own.Finish(nil)) {
		t.Fatalf("the filter of %s is not the one that Pebble would write", path)
	}
	p := table.Properties
	if p.FilterPolicyName != policy.Name() || p.FilterSize != block.Length || p.DataSize != block.Offset {
		t.Fatalf("the properties do not describe the filter at %v:\n%s", block, p.String())
	}
}

func isInLevel6(t *testing.T, path string) bool {
	db, err := pebble1.Open(clone(t, filepath.Dir(path)), &pebble1.Options{ReadOnly: true, Logger: quiet{}})
	check(t, err)
	defer db.Close()
	levels, err := db.SSTables()
	check(t, err)
	return slices.ContainsFunc(levels[6], func(table pebble1.SSTableInfo) bool {
		return table.FileNum.String()+".sst" == filepath.Base(path)
	})
}

// askFilters looks up keys, and has the engine count what its filters said. geth's wrappers hide
// those counts, so it opens the engine directly, with geth's filter.
func askFilters(t *testing.T, e engine, dir string, keys [][]byte) (rejected, passed int64) {
	switch e.name {
	case pebbleV1.name:
		levels := []pebble1.LevelOptions{{FilterPolicy: bloom1.FilterPolicy(10)}}
		db, err := pebble1.Open(clone(t, dir), &pebble1.Options{ReadOnly: true, Levels: levels, Logger: quiet{}})
		check(t, err)
		defer db.Close()
		for _, key := range keys {
			db.Get(key)
		}
		return db.Metrics().Filter.Hits, db.Metrics().Filter.Misses
	case pebbleV2.name:
		options := &pebble2.Options{ReadOnly: true, Logger: quiet{}}
		options.Levels[0].FilterPolicy = bloom2.FilterPolicy(10)
		db, err := pebble2.Open(clone(t, dir), options)
		check(t, err)
		defer db.Close()
		for _, key := range keys {
			db.Get(key)
		}
		return db.Metrics().Filter.Hits, db.Metrics().Filter.Misses
	default:
		counting := &countingFilter{Filter: filter.NewBloomFilter(10)}
		db, err := leveldb.OpenFile(clone(t, dir), &opt.Options{ReadOnly: true, Filter: counting})
		check(t, err)
		defer db.Close()
		for _, key := range keys {
			db.Get(key, nil)
		}
		return counting.rejected, counting.passed
	}
}

type countingFilter struct {
	filter.Filter
	rejected, passed int64
}

func (f *countingFilter) Contains(bits, key []byte) bool {
	if f.Filter.Contains(bits, key) {
		f.passed++
		return true
	}
	f.rejected++
	return false
}
