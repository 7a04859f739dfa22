package engine

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/sstable"
)

// original is a sound database with several levels and an unflushed log.
type original struct {
	engine
	dir      string
	contents map[string][]byte
	levels   [][]string
}

func newOriginal(t *testing.T, e engine) original {
	o := original{engine: e}
	// Compactions run in the background, and now and then leave a single level.
	for tries := 0; len(o.levels) < 2; tries++ {
		if tries == 10 {
			t.Fatal("the engine keeps its tables in one level")
		}
		o.dir = t.TempDir()
		w := newWorkload(8_000, 0)
		session(t, e.openSmall, o.dir, w.batches(12_000)...)
		session(t, e.openSmall, o.dir, w.batches(6_000)...)
		session(t, e.openAsGeth, o.dir, w.batches(1_000)...)
		o.levels = e.levels(t, o.dir)
	}
	o.removeObsoleteTables(t)
	o.contents = contentsOf(t, e, o.dir)
	return o
}

func contentsOf(t *testing.T, e engine, dir string) map[string][]byte {
	judge, err := e.open(clone(t, dir), leastCache)
	check(t, err)
	defer judge.Close()
	return toMap(iterate(t, judge, nil, nil, 1<<30))
}

// Closing may interrupt the engine before it has removed them.
func (o original) removeObsoleteTables(t *testing.T) {
	live := slices.Concat(o.levels...)
	for _, table := range append(list(t, o.dir, "*.sst"), list(t, o.dir, "*.ldb")...) {
		if !slices.Contains(live, filepath.Base(table)) {
			check(t, os.Remove(table))
		}
	}
}

func toMap(entries []entry) map[string][]byte {
	contents := make(map[string][]byte, len(entries))
	for _, e := range entries {
		contents[string(e.key)] = e.value
	}
	return contents
}

// victim is a copy of an original, about to be damaged.
type victim struct {
	original
	workload
	t *testing.T
}

func (o original) victim(t *testing.T, salt int) victim {
	o.dir = clone(t, o.dir)
	return victim{o, newWorkload(8_000, int64(salt)), t}
}

// table is the largest of a random level, so that it has many blocks.
func (v victim) table() (string, *sstable.Layout) {
	var largest string
	var layout *sstable.Layout
	for layout == nil || len(layout.Data) < 6 {
		for _, name := range v.levels[v.Intn(len(v.levels))] {
			path := filepath.Join(v.dir, name)
			if found := layoutOf(v.t, path); layout == nil || len(found.Data) > len(layout.Data) {
				largest, layout = path, found
			}
		}
	}
	return largest, layout
}

func (v victim) log() string      { return newest(v.t, v.dir, "*.log") }
func (v victim) manifest() string { return newest(v.t, v.dir, "MANIFEST-*") }

func (v victim) flip(path string, offset uint64) string {
	edit(v.t, path, func(data []byte) []byte {
		data[offset] ^= 1 << v.Intn(8)
		return data
	})
	return path
}

func (v victim) scramble(path string, offset, length uint64) string {
	edit(v.t, path, func(data []byte) []byte {
		v.Read(data[offset:min(offset+length, uint64(len(data)))])
		return data
	})
	return path
}

func (v victim) zero(path string, offset, length uint64) string {
	edit(v.t, path, func(data []byte) []byte {
		clear(data[offset:min(offset+length, uint64(len(data)))])
		return data
	})
	return path
}

func (v victim) cut(path string, size uint64) string {
	check(v.t, os.Truncate(path, int64(size)))
	return path
}

func (v victim) remove(path string) string {
	check(v.t, os.Remove(path))
	return path
}

func (v victim) size(path string) uint64 { return uint64(len(read(v.t, path))) }

// examine requires every key that differs from the original to be reported lost, by the very read
// that met it. It returns all damage, and how many keys differ.
func (v victim) examine() (found []damage, differing int) {
	v.t.Helper()
	r := openReader(v.t, v.dir)
	entries := r.scan()
	if !slices.IsSortedFunc(entries, func(a, b entry) int { return bytes.Compare(a.key, b.key) }) {
		v.t.Fatal("the keys are out of order")
	}
	scanned := toMap(entries)
	all := maps.Clone(scanned)
	maps.Copy(all, v.contents)
	found = r.damage()
	for key := range all {
		if v.differs([]byte(key), scanned[key], found) {
			differing++
		}
	}
	r.ask("verify")
	r.requireMemoryBelow(32)

	fresh := openReader(v.t, v.dir)
	keys := make([][]byte, 500)
	for i := range keys {
		keys[i] = v.key()
	}
	values := fresh.get(keys)
	found = fresh.damage()
	for i, key := range keys {
		v.differs(key, values[i], found)
	}
	fresh.ask("verify")
	if verified, all := fresh.damage(), r.damage(); fmt.Sprint(verified) != fmt.Sprint(all) {
		v.t.Fatalf("verifying finds %v, but with a scan %v", verified, all)
	}
	return r.damage(), differing
}

func (v victim) differs(key, value []byte, found []damage) bool {
	v.t.Helper()
	want, isPresent := v.contents[string(key)]
	if isPresent == (value != nil) && bytes.Equal(value, want) {
		return false
	}
	if !isLost(key, found) {
		v.t.Fatalf("%x is %.20x for %.20x, but is not lost in %v\n%v", key, value, want, found, names(v.t, v.dir))
	}
	return true
}

func (v victim) countLost(found []damage) (count int) {
	for key := range v.contents {
		if isLost([]byte(key), found) {
			count++
		}
	}
	return count
}

func isLost(key []byte, found []damage) bool {
	return slices.ContainsFunc(found, func(d damage) bool { return d.covers(key) })
}
