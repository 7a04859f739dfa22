package engine

import (
	"fmt"
	"strings"
	"testing"

	pebble1 "github.com/cockroachdb/pebble"
	bloom1 "github.com/cockroachdb/pebble/bloom"
	pebble2 "github.com/cockroachdb/pebble/v2"
	bloom2 "github.com/cockroachdb/pebble/v2/bloom"
	"github.com/ethereum/go-ethereum/ethdb"
	gethleveldb "github.com/ethereum/go-ethereum/ethdb/leveldb"
	gethpebble "github.com/ethereum/go-ethereum/ethdb/pebble"
	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/opt"
)

// Sizes that give a database of a few MB the levels and two-level indexes of a large one.
const (
	smallMemtable   = 128 << 10
	smallTable      = 48 << 10
	smallLevel      = 96 << 10
	smallIndexBlock = 256
)

const leastCache = 16

type engine struct {
	name     string
	isPebble bool
	// open opens a database exactly as geth does. The cache, in MB, decides the memtables' size.
	open func(dir string, cache int) (ethdb.KeyValueStore, error)
	// openSmall keeps geth's formats, but with the small sizes.
	openSmall func(dir string) (writer, error)
	// levels names the live tables of each level that has any, from the top down.
	levels func(t *testing.T, dir string) [][]string
}

var (
	pebbleV1 = engine{"pebble-v1", true, openPebbleV1, openSmallPebbleV1, pebbleLevels}
	pebbleV2 = engine{"pebble-v2", true, openPebbleV2, openSmallPebbleV2, pebbleLevels}
	levelDB  = engine{"leveldb", false, openLevelDB, openSmallLevelDB, levelDBLevels}
)

func forEachEngine(t *testing.T, test func(*testing.T, engine)) {
	for _, e := range []engine{pebbleV1, pebbleV2, levelDB} {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			test(t, e)
		})
	}
}

func (e engine) openAsGeth(dir string) (writer, error) {
	db, err := e.open(dir, leastCache)
	return gethWriter{db}, err
}

func (e engine) openRoomy(dir string) (writer, error) {
	db, err := e.open(dir, 2048)
	return gethWriter{db}, err
}

func openPebbleV1(dir string, cache int) (ethdb.KeyValueStore, error) {
	return gethpebble.NewV1(dir, cache, 0, "", false)
}

func openPebbleV2(dir string, cache int) (ethdb.KeyValueStore, error) {
	return gethpebble.New(dir, cache, 0, "", false)
}

func openLevelDB(dir string, cache int) (ethdb.KeyValueStore, error) {
	return gethleveldb.New(dir, cache, 0, "", false)
}

func openSmallPebbleV1(dir string) (writer, error) {
	db, err := pebble1.Open(dir, &pebble1.Options{
		MemTableSize:          smallMemtable,
		LBaseMaxBytes:         smallLevel,
		L0CompactionThreshold: 2,
		Levels: []pebble1.LevelOptions{{
			TargetFileSize: smallTable,
			IndexBlockSize: smallIndexBlock,
			FilterPolicy:   bloom1.FilterPolicy(10),
		}},
		Logger: quiet{},
	})
	return pebbleWriter[*pebble1.WriteOptions, *pebble1.Batch]{
		db: db, newBatch: func() *pebble1.Batch { return db.NewBatch() }, noSync: pebble1.NoSync,
	}, err
}

func openSmallPebbleV2(dir string) (writer, error) {
	options := &pebble2.Options{
		MemTableSize:          smallMemtable,
		LBaseMaxBytes:         smallLevel,
		L0CompactionThreshold: 2,
		FormatMajorVersion:    pebble2.FormatFlushableIngest,
		Logger:                quiet{},
	}
	for level := range options.Levels {
		options.TargetFileSizes[level] = smallTable
		options.Levels[level].IndexBlockSize = smallIndexBlock
		options.Levels[level].FilterPolicy = bloom2.FilterPolicy(10)
	}
	db, err := pebble2.Open(dir, options)
	return pebbleWriter[*pebble2.WriteOptions, *pebble2.Batch]{
		db: db, newBatch: func() *pebble2.Batch { return db.NewBatch() }, noSync: pebble2.NoSync,
	}, err
}

func openSmallLevelDB(dir string) (writer, error) {
	db, err := gethleveldb.NewCustom(dir, "", func(options *opt.Options) {
		options.WriteBuffer = smallMemtable
		options.CompactionTableSize = smallTable
		options.CompactionTotalSize = smallLevel / 4
		options.CompactionTotalSizeMultiplier = 4
	})
	return gethWriter{db}, err
}

// Version 1 of the library reads every format that geth writes.
func pebbleLevels(t *testing.T, dir string) (levels [][]string) {
	db, err := pebble1.Open(clone(t, dir), &pebble1.Options{ReadOnly: true, Logger: quiet{}})
	check(t, err)
	defer db.Close()
	all, err := db.SSTables()
	check(t, err)
	for _, tables := range all {
		var names []string
		for _, table := range tables {
			names = append(names, fmt.Sprintf("%s.sst", table.FileNum))
		}
		if names != nil {
			levels = append(levels, names)
		}
	}
	return levels
}

func levelDBLevels(t *testing.T, dir string) (levels [][]string) {
	db, err := leveldb.OpenFile(clone(t, dir), &opt.Options{ReadOnly: true})
	check(t, err)
	defer db.Close()
	listing, err := db.GetProperty("leveldb.sstables")
	check(t, err)
	for _, level := range strings.Split(listing, "--- level ") {
		var names []string
		for line := range strings.Lines(level) {
			var number, size int
			if _, err := fmt.Sscanf(line, "%d:%d[", &number, &size); err == nil {
				names = append(names, fmt.Sprintf("%06d.ldb", number))
			}
		}
		if names != nil {
			levels = append(levels, names)
		}
	}
	return levels
}

type quiet struct{}

func (quiet) Infof(string, ...any)              {}
func (quiet) Errorf(string, ...any)             {}
func (quiet) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
