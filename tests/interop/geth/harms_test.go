package interop

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/ethdb"

	"reknit/interop/geth/fixture"
)

// injury is one harm to a key or a file.
type injury struct {
	// how is `delete` or `older` for a key, and `delete`, `cut`, `zero`, `sector` or `bit` for a file.
	how string
	// key is empty for a file.
	key, kind string
	// at says where in the file, from 0 to 1.
	at float64
}

var (
	namedKey    = regexp.MustCompile(`^[A-Za-z-]{4,31}$`)
	prefixedKey = regexp.MustCompile(`^([a-z]+-[a-z]+-|fm-.|mb?[ast]|iB)`)
)

// kindOf tells geth's keys apart by their shapes.
func kindOf(key string) string {
	switch {
	case namedKey.MatchString(key) || key == "A":
		return key
	case len(key) == 32:
		return "node by hash"
	case prefixedKey.MatchString(key):
		return prefixedKey.FindString(key)
	case key[0] == 'A' || key[0] == 'O':
		return key[:1] + "…"
	}
	return fmt.Sprint(key[:1], len(key))
}

func (i injury) String() string {
	if i.key != "" {
		return fmt.Sprintf("%s key %s (%x)", i.how, i.kind, i.key)
	}
	return fmt.Sprintf("%s %s at %.3f", i.how, i.kind, i.at)
}

// group is what it is counted under.
func (i injury) group() string {
	name := filepath.Base(i.kind)
	switch {
	case i.key != "":
		return "keys"
	case strings.HasSuffix(name, "dat"):
		return "freezers' data"
	case strings.HasSuffix(name, "idx") || strings.HasSuffix(name, ".meta"):
		return "freezers' indexes and meta files"
	case strings.Contains(i.kind, "chaindata") && (strings.HasSuffix(name, ".sst") || strings.HasSuffix(name, ".ldb")):
		return "tables"
	case filepath.Base(filepath.Dir(i.kind)) == "chaindata":
		return "the engine's other files"
	}
	return "other files"
}

// keyInjuries has a deletion for each kind of key, and an older value for each kind that has had one.
func (r record) keyInjuries(random *rand.Rand) (injuries []injury) {
	candidates := map[injury][]string{}
	for _, key := range slices.Sorted(maps.Keys(r.now)) {
		deletion := injury{how: "delete", kind: kindOf(key)}
		candidates[deletion] = append(candidates[deletion], key)
		if older, wasThere := r.before[key]; wasThere && older != r.now[key] {
			change := injury{how: "older", kind: kindOf(key)}
			candidates[change] = append(candidates[change], key)
		}
	}
	byName := func(a, b injury) int { return strings.Compare(a.how+a.kind, b.how+b.kind) }
	for _, chosen := range slices.SortedFunc(maps.Keys(candidates), byName) {
		keys := candidates[chosen]
		chosen.key = keys[random.IntN(len(keys))]
		injuries = append(injuries, chosen)
	}
	return injuries
}

// fileInjuries harms every file in each of these ways. Of the blob pool's many files it takes two.
func (g *geth) fileInjuries(random *rand.Rand, hows ...string) (injuries []injury) {
	shelves := map[string]bool{}
	check(filepath.WalkDir(g.dir, func(path string, entry fs.DirEntry, err error) error {
		if !entry.Type().IsRegular() || shelves[filepath.Dir(path)] {
			return err
		}
		shelves[filepath.Dir(path)] = strings.HasSuffix(path, ".bag")
		for _, how := range hows {
			if how == "delete" || must(entry.Info()).Size() > 0 {
				injuries = append(injuries, injury{how: how, kind: must(filepath.Rel(g.dir, path)), at: random.Float64()})
			}
		}
		return err
	}))
	return injuries
}

// injureKeys leaves no older version of the keys, which would give a repair an easy way out.
func (p patient) injureKeys(r record, injuries []injury) {
	if len(injuries) == 0 {
		return
	}
	edit := func(change func(db ethdb.KeyValueStore)) {
		store := must(fixture.Open(p.engine, p.dir, smallCacheMiB))
		change(store)
		check(store.SyncKeyValue())
		check(store.Close())
	}
	edit(func(db ethdb.KeyValueStore) {
		for _, injury := range injuries {
			key := []byte(injury.key)
			if injury.how == "older" {
				check(db.Put(key, []byte(r.before[injury.key])))
			} else {
				check(db.Delete(key))
			}
			check(db.Compact(key, append(slices.Clone(key), 0)))
		}
	})
	// The engine leaves replaced tables for its next start to delete.
	edit(func(ethdb.KeyValueStore) {})
}

func (g *geth) injureFile(i injury) {
	file := filepath.Join(g.dir, i.kind)
	contents, err := os.ReadFile(file)
	if err != nil || i.how == "delete" {
		os.Remove(file)
		return
	}
	at := int(i.at * float64(len(contents)))
	switch {
	case len(contents) == 0:
	case i.how == "cut":
		contents = contents[:at]
	case i.how == "zero":
		clear(contents)
	case i.how == "sector":
		clear(contents[at&^4095 : min(len(contents), at|4095+1)])
	default:
		contents[at] ^= 1 << (at % 8)
	}
	check(os.WriteFile(file, contents, 0o600))
}
