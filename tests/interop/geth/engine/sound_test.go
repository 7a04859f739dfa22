package engine

import (
	"bytes"
	"encoding/binary"
	"path/filepath"
	"slices"
	"testing"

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

func TestLock(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		dir := t.TempDir()
		db, err := e.openAsGeth(dir)
		check(t, err)
		r := openReader(t, dir)
		whileOpen := r.ask("locked")[0][0]
		check(t, db.Close())
		afterwards := r.ask("locked")[0][0]
		if whileOpen != "true" || afterwards != "false" {
			t.Errorf("locked while open: %s, afterwards: %s", whileOpen, afterwards)
		}
	})
}
