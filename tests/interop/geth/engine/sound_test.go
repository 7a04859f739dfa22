package engine

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/ethdb"
	gethpebble "github.com/ethereum/go-ethereum/ethdb/pebble"
)

func TestSeveralLevels(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		dir, w := t.TempDir(), newWorkload(30_000, 0)
		for range 4 {
			session(t, e.openSmall, dir, w.batches(12_000)...)
			requireAgreement(t, e, dir, w)
		}
		levels := e.levels(t, dir)
		if len(levels) < 3 {
			t.Errorf("only %d levels hold tables", len(levels))
		}
		var hasTwoLevelIndex, hasRangeDeletions bool
		for _, table := range slices.Concat(levels...) {
			layout := layoutOf(t, filepath.Join(dir, table))
			hasTwoLevelIndex = hasTwoLevelIndex || layout.TopIndex.Length > 0
			hasRangeDeletions = hasRangeDeletions || layout.RangeDel.Length > 0
		}
		if e.isPebble && !(hasTwoLevelIndex && hasRangeDeletions) {
			t.Errorf("two-level index: %t, range deletions: %t", hasTwoLevelIndex, hasRangeDeletions)
		}
	})
}

func TestGethsOwnOptions(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		dir, w := t.TempDir(), newWorkload(60_000, 0)
		// Empty, only a log, then tables and a log, then a log that was just flushed.
		for _, operations := range []int{0, 500, 80_000, 0} {
			session(t, e.openAsGeth, dir, w.batches(operations)...)
			requireAgreement(t, e, dir, w)
		}
	})
}

func TestUpgradedPebble(t *testing.T) {
	t.Parallel()
	dir, w := t.TempDir(), newWorkload(20_000, 0)
	session(t, pebbleV1.openSmall, dir, w.batches(15_000)...)
	check(t, gethpebble.Upgrade(dir))
	requireAgreement(t, pebbleV2, dir, w)
	session(t, pebbleV2.openAsGeth, dir, w.batches(5_000)...)
	requireAgreement(t, pebbleV2, dir, w)
}

func TestWideRangeDeletions(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		dir, w := t.TempDir(), newWorkload(20_000, 0)
		session(t, e.openSmall, dir, w.batches(15_000)...)
		for _, prefix := range []byte("Oa") {
			wipe := []operation{{removeRange, []byte{prefix}, []byte{prefix + 1}}}
			session(t, e.openSmall, dir, w.batch(20), wipe, w.batch(200))
			requireAgreement(t, e, dir, w)
			// Opening flushes the log, and this one makes a table with nothing but the deletion.
			session(t, e.openSmall, dir, wipe)
			session(t, e.openSmall, dir, w.batch(20))
			requireAgreement(t, e, dir, w)
		}
	})
}

func TestLargeValuesAndBatches(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		dir, w := t.TempDir(), newWorkload(50_000, 0)
		var large [][]operation
		for _, length := range []int{5 << 20, 32 << 10, 1<<20 + 1, 100 << 10} {
			key := w.key()
			large = append(large, []operation{{put, key, w.value(key, length)}})
		}
		// A large cache leaves room to keep such batches in the log.
		session(t, e.openRoomy, dir, append(large, w.batch(40_000), w.batch(10))...)
		if size := logBytes(t, dir); size < 10<<20 {
			t.Fatalf("the logs have only %d bytes", size)
		}
		requireAgreement(t, e, dir, w)
		// Here the batch is larger than a memtable, which each engine treats in its own way.
		session(t, e.openAsGeth, dir, w.batch(10), w.batch(40_000), w.batch(10))
		requireAgreement(t, e, dir, w)
	})
}

// geth's usual cache lets the logs grow to hundreds of MB.
func TestLogsLargerThanTheReadersMemory(t *testing.T) {
	t.Parallel()
	const megabytes = 120
	dir, w := t.TempDir(), newWorkload(5_000, 0)
	key, value := w.key(), bytes.Repeat([]byte("large"), 1<<20/5)
	var batches [][]operation
	for range megabytes {
		batches = append(batches, append(w.batch(30), operation{put, key, value}))
	}
	session(t, pebbleV2.openRoomy, dir, batches...)
	if size := logBytes(t, dir); size < megabytes<<20 {
		t.Fatalf("the logs have only %d bytes", size)
	}
	r := openReader(t, dir)
	r.scan()
	r.requireMemoryBelow(90)
	requireAgreement(t, pebbleV2, dir, w)
}

// requireAgreement compares every way of reading `dir` with the engine's, on a copy.
func requireAgreement(t *testing.T, e engine, dir string, w workload) {
	t.Helper()
	judge, err := e.open(clone(t, dir), leastCache)
	check(t, err)
	defer judge.Close()
	r := openReader(t, dir)
	defer r.close()

	if name := r.ask("engine")[0][0]; !strings.HasPrefix(e.name, strings.ToLower(name)) {
		t.Fatalf("the reader takes it for %s", name)
	}
	requireSame(t, "a full scan", r.scan(), iterate(t, judge, nil, nil, 1<<30))
	for range 30 {
		requireSameCursor(t, r, judge, w)
	}
	requireSameLookups(t, r, judge, w)
	middle := w.bound()
	if len(middle) > 0 && r.size(nil, middle)+r.size(middle, nil) != r.size(nil, nil) {
		t.Fatalf("the sizes before and after %x do not add up", middle)
	}
	r.ask("verify")
	if found := r.damage(); found != nil {
		t.Fatalf("a sound database is called damaged: %v\n%v", found, names(t, dir))
	}
}

// bound is a key, a prefix of one, or the first key after one.
func (w workload) bound() []byte {
	key := append(w.key(), 0)
	return key[:max(len(key)-w.Intn(3), 1)]
}

func requireSameCursor(t *testing.T, r *reader, judge ethdb.Iteratee, w workload) {
	t.Helper()
	bounds := [][]byte{w.bound(), w.bound(), w.bound(), w.bound(), w.bound()}
	slices.SortFunc(bounds, bytes.Compare)
	position, to := bounds[0], bounds[4]
	if w.Intn(4) == 0 {
		to = nil
	}
	story := fmt.Sprintf("cursor %x %x", position, to)
	r.ask("cursor", encode(position), encode(to))
	for step := range 8 {
		count := w.Intn(80)
		story += fmt.Sprintf(", next %d", count)
		want := iterate(t, judge, position, to, count)
		requireSame(t, story, r.next(count), want)
		if want != nil {
			position = append(want[len(want)-1].key, 0)
		}
		// Far ahead, or a few keys ahead. A target behind the cursor must not move it.
		target := bounds[1+step/2]
		if near := iterate(t, judge, position, nil, w.Intn(40)); step%2 == 0 && near != nil {
			target = near[len(near)-1].key
		}
		story += fmt.Sprintf(", seek %x", target)
		r.ask("seek", encode(target))
		if bytes.Compare(target, position) > 0 {
			position = target
		}
	}
}

func requireSameLookups(t *testing.T, r *reader, judge ethdb.KeyValueReader, w workload) {
	t.Helper()
	keys := make([][]byte, 2000)
	for i := range keys {
		keys[i] = w.key()
		if i%4 == 0 {
			keys[i] = w.bound()
		}
	}
	for i, got := range r.get(keys) {
		isPresent, err := judge.Has(keys[i])
		check(t, err)
		want, _ := judge.Get(keys[i])
		if isPresent != (got != nil) || !bytes.Equal(got, want) {
			t.Fatalf("get %x: got %.20x, want %.20x (present: %t)", keys[i], got, want, isPresent)
		}
	}
}

func iterate(t *testing.T, db ethdb.Iteratee, from, to []byte, count int) (entries []entry) {
	t.Helper()
	it := db.NewIterator(nil, from)
	defer it.Release()
	for len(entries) < count && it.Next() && (to == nil || bytes.Compare(it.Key(), to) < 0) {
		entries = append(entries, entry{bytes.Clone(it.Key()), bytes.Clone(it.Value())})
	}
	check(t, it.Error())
	return entries
}

func requireSame(t *testing.T, what string, got, want []entry) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !bytes.Equal(got[i].key, want[i].key) || !bytes.Equal(got[i].value, want[i].value) {
			t.Fatalf("%s: entry %d is %x = %.20x, want %x = %.20x",
				what, i, got[i].key, got[i].value, want[i].key, want[i].value)
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s: %d entries, want %d", what, len(got), len(want))
	}
}

func TestRecycledLog(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		if !e.isPebble {
			t.Skip("LevelDB does not recycle logs")
		}
		dir, w := t.TempDir(), newWorkload(10_000, 0)
		for range 10 {
			session(t, e.openSmall, dir, w.batches(8_000)...)
			requireAgreement(t, e, dir, w)
			if holdsOlderLog(read(t, newest(t, dir, "*.log"))) {
				return
			}
		}
		t.Fatal("no session ended in a recycled log")
	})
}

// holdsOlderLog compares the log numbers in the headers of the first and last blocks.
func holdsOlderLog(log []byte) bool {
	const block, numberOffset, header = 32 << 10, 7, 11
	last := (len(log) - header) / block * block
	numberAt := func(offset int) uint32 { return binary.LittleEndian.Uint32(log[offset+numberOffset:]) }
	return last > 0 && numberAt(last) != 0 && numberAt(last) < numberAt(0)
}
