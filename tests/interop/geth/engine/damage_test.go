package engine

import (
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pebble1 "github.com/cockroachdb/pebble"
	pebble2 "github.com/cockroachdb/pebble/v2"
	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/comparer"
	"github.com/syndtr/goleveldb/leveldb/opt"
)

var damageRounds = flag.Int("damage-rounds", 30, "how many copies TestRandomDamage damages")

// loss is how much a kind of damage may cost.
type loss int

const (
	// No key differs, and none is reported lost.
	nothing loss = iota
	// No key differs, but the reader cannot know that.
	nothingInFact
	// What is reported lost leaves some keys out.
	someKeys
	anyKeys
)

var harms = []struct {
	name, kind string
	loss       loss
	// harm returns the file that the report must name, or "" if its name is lost with it.
	harm func(v victim) string
}{
	{"flipped bit in a block", "FlippedBit", nothing, func(v victim) string {
		path, layout := v.table()
		return v.flip(path, layout.Data[2].Offset+uint64(v.Intn(int(layout.Data[2].Length+5))))
	}},
	{"flipped bit in an index", "FlippedBit", nothing, func(v victim) string {
		path, layout := v.table()
		return v.flip(path, layout.Index[0].Offset+9)
	}},
	{"flipped bit in a log", "FlippedBit", nothing, func(v victim) string {
		return v.flip(v.log(), uint64(v.Intn(30_000)))
	}},
	{"flipped bit in a manifest", "FlippedBit", nothing, func(v victim) string {
		return v.flip(v.manifest(), uint64(v.Intn(int(v.size(v.manifest())))))
	}},
	{"bad block", "BadBlock", someKeys, func(v victim) string {
		path, layout := v.table()
		return v.scramble(path, layout.Data[2].Offset+100, 16)
	}},
	{"zeroed sector", "BadBlock", someKeys, func(v victim) string {
		path, _ := v.table()
		return v.zero(path, 0, 4096)
	}},
	{"bad index", "BadTableIndex", nothing, func(v victim) string {
		path, layout := v.table()
		return v.scramble(path, layout.Index[len(layout.Index)/2].Offset+4, 8)
	}},
	{"bad index and block", "BadBlock", someKeys, func(v victim) string {
		path, layout := v.table()
		v.scramble(path, layout.Data[2].Offset, 16)
		return v.scramble(path, layout.Index[0].Offset, 8)
	}},
	{"bad top of the index", "BadTableIndex", nothing, func(v victim) string {
		path, layout := v.table()
		return v.scramble(path, max(layout.TopIndex.Offset, layout.Index[0].Offset), 8)
	}},
	{"bad metaindex", "BadTableIndex", nothing, func(v victim) string {
		path, layout := v.table()
		return v.scramble(path, layout.MetaIndex.Offset, 8)
	}},
	{"bad footer", "BadTableIndex", nothing, func(v victim) string {
		path, layout := v.table()
		return v.scramble(path, layout.Footer.Offset, layout.Footer.Length)
	}},
	{"bad handles in the footer", "BadTableIndex", nothing, func(v victim) string {
		path, layout := v.table()
		return v.scramble(path, layout.Footer.Offset, 10)
	}},
	{"cut table", "CutTable", anyKeys, func(v victim) string {
		path, layout := v.table()
		return v.cut(path, layout.Data[4].Offset+100)
	}},
	{"empty table", "CutTable", anyKeys, func(v victim) string {
		path, _ := v.table()
		return v.cut(path, 0)
	}},
	{"lost table", "LostTable", someKeys, func(v victim) string {
		widest := slices.MaxFunc(v.levels[1:], func(a, b []string) int { return len(a) - len(b) })
		return v.remove(filepath.Join(v.dir, widest[v.Intn(len(widest))]))
	}},
	{"lost table of the top level", "LostTable", anyKeys, func(v victim) string {
		return v.remove(filepath.Join(v.dir, v.levels[0][0]))
	}},
	{"lost manifest", "BadManifest", nothingInFact, func(v victim) string {
		return v.remove(v.manifest())
	}},
	{"all manifests lost", "BadManifest", nothingInFact, func(v victim) (last string) {
		for _, path := range list(v.t, v.dir, "MANIFEST-*") {
			last = v.remove(path)
		}
		return last
	}},
	{"empty manifest", "BadManifest", nothingInFact, func(v victim) string {
		return v.cut(v.manifest(), 0)
	}},
	{"cut manifest", "BadManifest", nothingInFact, func(v victim) string {
		return v.cut(v.manifest(), v.size(v.manifest())/2)
	}},
	{"bad manifest", "BadManifest", nothingInFact, func(v victim) string {
		return v.scramble(v.manifest(), 100, 16)
	}},
	{"lost pointer to the manifest", "LostCurrent", nothing, func(v victim) string {
		if v.name != pebbleV2.name {
			return v.remove(filepath.Join(v.dir, "CURRENT"))
		}
		v.remove(newest(v.t, v.dir, "marker.manifest.*"))
		return "marker.manifest"
	}},
	{"bad log", "BadLog", anyKeys, func(v victim) string {
		return v.scramble(v.log(), v.size(v.log())/2, 16)
	}},
	{"zeroed sector in a log", "BadLog", anyKeys, func(v victim) string {
		return v.zero(v.log(), 32<<10, 4096)
	}},
	{"lost log", "LostLog", anyKeys, func(v victim) string {
		if path := v.remove(v.log()); v.name != pebbleV2.name {
			return path
		}
		return ""
	}},
}

func TestDamageIsNamed(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		o := newOriginal(t, e)
		for salt, h := range harms {
			t.Run(h.name, func(t *testing.T) {
				v := o.victim(t, salt)
				file := h.harm(v)
				found, differing := v.examine()
				isNamed := func(d damage) bool {
					return d.kind == h.kind && (file == "" || d.file == filepath.Base(file))
				}
				if !slices.ContainsFunc(found, isNamed) {
					t.Fatalf("want %s in %s, got %v", h.kind, filepath.Base(file), found)
				}
				if h.loss <= nothingInFact && differing > 0 {
					t.Errorf("%d keys differ: %v", differing, found)
				}
				lost := v.countLost(found)
				if h.loss == nothing && lost > 0 || h.loss == someKeys && lost == len(v.contents) {
					t.Errorf("%d keys are reported lost: %v", lost, found)
				}
			})
		}
	})
}

func TestLostRangeDeletions(t *testing.T) {
	dir, w := t.TempDir(), newWorkload(2_000, 0)
	session(t, pebbleV1.openAsGeth, dir, w.batches(2_000)...)
	// A compaction would apply the deletion.
	db, err := pebble1.Open(dir, &pebble1.Options{DisableAutomaticCompactions: true, Logger: quiet{}})
	check(t, err)
	check(t, db.DeleteRange([]byte("a"), []byte("b"), nil))
	check(t, db.Flush())
	check(t, db.Close())

	v := original{dir: dir, contents: contentsOf(t, pebbleV1, dir)}.victim(t, 0)
	path := newest(t, v.dir, "*.sst")
	v.scramble(path, layoutOf(t, path).RangeDel.Offset, 8)
	found, differing := v.examine()
	isNamed := func(d damage) bool { return d.kind == "LostRangeDeletions" }
	if differing == 0 || !slices.ContainsFunc(found, isNamed) {
		t.Errorf("%d keys are back: %v", differing, found)
	}
}

// Whatever happens to whichever files, no key changes outside the ranges that are reported lost.
// An older manifest stands in for the lost one, and the only table that shows it to be outdated is
// damaged too.
func TestLostManifestAndNewestTable(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		o := newOriginal(t, e)
		for _, isRemoved := range []bool{false, true} {
			v := o.victim(t, 0)
			v.remove(v.manifest())
			if table := newest(t, v.dir, "*.[sl][sd][tb]"); isRemoved {
				v.remove(table)
			} else {
				v.cut(table, v.size(table)-100)
			}
			v.examine()
		}
	})
}

func TestRandomDamage(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		o := newOriginal(t, e)
		for round := range *damageRounds {
			t.Run(fmt.Sprint(round), func(t *testing.T) {
				v := o.victim(t, round)
				for range 1 + v.Intn(3) {
					v.harmAtRandom()
				}
				v.examine()
			})
		}
	})
}

func (v victim) harmAtRandom() {
	patterns := []string{"*.[sl][sd][tb]", "*.[sl][sd][tb]", "*.[sl][sd][tb]", "MANIFEST-*", "*"}
	paths := list(v.t, v.dir, patterns[v.Intn(len(patterns))])
	if paths == nil {
		return
	}
	path := paths[v.Intn(len(paths))]
	size, how := v.size(path), v.Intn(5)
	isLog := strings.HasSuffix(path, ".log")
	if size == 0 || how == 0 {
		v.t.Log("remove", filepath.Base(v.remove(path)))
		return
	}
	offset := uint64(v.Intn(int(size)))
	if isLog {
		// Damage that reaches a log's end looks like a crash.
		offset /= 2
	} else if v.Intn(2) == 0 {
		// Most of a table's structure is at its end.
		offset = size - 1 - offset%1500
	}
	switch {
	case how == 1 && !isLog:
		v.cut(path, offset)
	case how == 2:
		v.zero(path, offset, 4096)
	case how == 3:
		v.scramble(path, offset, 20)
	default:
		v.flip(path, offset)
	}
	v.t.Logf("harm %d to %s at %d of %d", how, filepath.Base(path), offset, size)
}

type otherComparer struct{ comparer.Comparer }

func (otherComparer) Name() string { return "another.Comparer" }

func TestForeignFormatIsRefused(t *testing.T) {
	writers := map[string]func(dir string) (io.Closer, error){
		fmt.Sprint("format version ", uint64(pebble1.FormatNewest)): func(dir string) (io.Closer, error) {
			return pebble1.Open(dir, &pebble1.Options{FormatMajorVersion: pebble1.FormatNewest, Logger: quiet{}})
		},
		fmt.Sprint("format version ", uint64(pebble2.FormatNewest)): func(dir string) (io.Closer, error) {
			return pebble2.Open(dir, &pebble2.Options{FormatMajorVersion: pebble2.FormatNewest, Logger: quiet{}})
		},
		// LevelDB has had one format.
		"another.Comparer": func(dir string) (io.Closer, error) {
			return leveldb.OpenFile(dir, &opt.Options{Comparer: otherComparer{comparer.DefaultComparer}})
		},
	}
	for feature, open := range writers {
		dir := t.TempDir()
		db, err := open(dir)
		check(t, err)
		check(t, db.Close())
		message, err := queryCommand(t, dir).CombinedOutput()
		if err == nil || !strings.Contains(string(message), feature) {
			t.Errorf("want a refusal of %s, got %v: %s", feature, err, message)
		}
	}
}
