package interop

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethdb"

	"reknit/interop/geth/fixture"
)

var verifiesLarge = flag.Bool("verify-large", false, "run geth's slow verify-state on the large state too")

// outcome is the result of `reknit repair DIR`.
type outcome struct {
	prediction
	NeedsDiscard          []string `json:"needs_discard"`
	Withheld              string
	SavedBlocks           string `json:"saved_blocks"`
	Complete, Applied     bool
	Faults, Left, Written faultCounts
	Harmless              int
	Lost, Reset           []string
	LogCut                bool `json:"log_cut"`
	Steps                 []step
	Check                 verdict
}

type step struct{ Kind string }

func (p *process) outcome() (o outcome) {
	check(json.Unmarshal([]byte(p.stdout.String()), &o))
	return o
}

func (g *geth) repair(flags ...string) *process {
	return newReknit(g.t).run(g.command("repair", flags...)...)
}

// mends expects a repair that leaves nothing.
func (g *geth) mends(flags ...string) outcome {
	g.t.Helper()
	result := g.repair(append(flags, "--yes")...).exits(0).outcome()
	equal(g.t, "a complete repair", result.Complete && result.Applied, true)
	equal(g.t, "what is left", result.Left, faultCounts{})
	return result
}

// repairText gives what a person reads, and its last line.
func (g *geth) repairText(exitCode int, flags ...string) (text, lastLine string) {
	g.t.Helper()
	args := append([]string{"--datadir", g.t.TempDir(), "repair", g.dir}, flags...)
	text = strings.TrimSpace(spawn(g.t, env("REKNIT_BIN"), args...).exits(exitCode).stdout.String())
	return text, text[strings.LastIndex(text, "\n")+1:]
}

// contents are all keys and values, as the Go engine reads them from a copy.
func (p patient) contents() entries {
	twin := p.copy(p.t)
	defer os.RemoveAll(twin.dir)
	store := must(fixture.Open(p.engine, twin.dir, smallCacheMiB))
	defer store.Close()
	all, it := entries{}, store.NewIterator(nil, nil)
	defer it.Release()
	for it.Next() {
		all[string(it.Key())] = string(it.Value())
	}
	check(it.Error())
	// A scan merges all levels, but a lookup trusts their order.
	for key, value := range all {
		if key[len(key)-1]%16 == 0 && string(must(store.Get([]byte(key)))) != value {
			panic("a lookup differs from the scan")
		}
	}
	return all
}

// differences are the keys that one side lacks or has another value for.
func differences(got, want entries) (keys []string) {
	for key, value := range want {
		if found, isThere := got[key]; !isThere || found != value {
			keys = append(keys, key)
		}
	}
	for key := range got {
		if _, isThere := want[key]; !isThere {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// gethsNotes are the records that geth can start without. Whether it does is tried afterwards.
var gethsNotes = regexp.MustCompile(`^(unclean-shutdown|DatabaseVersion|LastStateID|Snapshot\w+|TransactionIndexTail)$`)

// unannounced drops the differences that a repair has told of.
func (o outcome) unannounced(keys []string) []string {
	announced := map[string]func(key string) bool{
		// The journal has replaced some of the flat state, which belongs to an older state too.
		"old_states": func(key string) bool {
			return len(key) == 32 || strings.ContainsAny(key[:1], "ao") || key[0] == 'L' && len(key) == 33
		},
		"preimages":    func(key string) bool { return strings.HasPrefix(key, "secure-key-") },
		"other":        func(key string) bool { return gethsNotes.MatchString(key) },
		"transactions": func(key string) bool { return key[0] == 'l' || key == "TransactionIndexTail" },
		"logs":         func(key string) bool { return strings.HasPrefix(key, "fm-") },
		"flat_state":   func(key string) bool { return key[0] == 'a' || key[0] == 'o' || strings.HasPrefix(key, "Snapshot") },
		"downloads":    func(key string) bool { return key[0] == 'S' },
	}
	for _, word := range slices.Concat(o.Lost, o.Reset) {
		if covers, isKnown := announced[word]; isKnown {
			keys = slices.DeleteFunc(keys, covers)
		}
	}
	return keys
}

// holds lets the Go engine and reknit's check judge a repair.
func (p patient) holds(result outcome, original entries) {
	p.t.Helper()
	if keys := result.unannounced(differences(p.contents(), original)); len(keys) > 0 {
		p.t.Fatalf("%d keys differ, from %x on", len(keys), keys[0])
	}
	p.finds(faultCounts{})
}

// isAsBefore lets geth judge it too.
func (p patient) isAsBefore(result outcome, original entries, c chain) {
	p.t.Helper()
	p.holds(result, original)
	p.works(c)
}

// works has geth verify its state, and import further blocks.
func (g *geth) works(c chain) {
	g.t.Helper()
	if *verifiesLarge || c.genesis == testChain().genesis {
		contains(g.t, g.run("snapshot", "verify-state").exits(0).stderr.String(), "Verified the state")
	}
	g.goesOn(c)
}

func (g *geth) goesOn(c chain) {
	g.t.Helper()
	const height = patientHeight + 20
	log := g.run("import", "--nocompaction", c.export(g.t, 0, height)).exits(0).stderr.String()
	equal(g.t, "reaching the new head", regexp.MustCompile(fmt.Sprint(`Imported new chain segment +number=`, height)).MatchString(log), true)
}

// settle drops the older versions of keys, which would give a repair an easy way out.
func (p patient) settle() {
	p.edit(func(db ethdb.Database) {
		// A table that overlaps no other would only be moved.
		for _, key := range []string{"\x00", "\xff\xff"} {
			check(db.Delete([]byte(key)))
		}
		check(db.Compact(nil, nil))
	})
	p.edit(func(ethdb.Database) {})
}

// grown has a large state in the bottom level, and recent blocks in level 0 and in its log.
func grown(t *testing.T, engine, scheme string) patient {
	return patient{engine: engine, geth: fromTemplate(t, scheme, "grown-"+engine, func() *geth {
		c, p := largeChain(), patient{engine: engine, geth: emptyGeth(t, setup{scheme: scheme})}
		check(must(fixture.Open(engine, p.dir, smallCacheMiB)).Close())
		p.run("init", writeFile(t, "genesis.json", must(json.Marshal(c.genesis)))).exits(0)
		if scheme == rawdb.HashScheme {
			p.start().node.logged("Generated state snapshot")
			p.stop()
		}
		importUpTo := func(height int) {
			args := []string{"import", "--nocompaction"}
			if scheme == rawdb.PathScheme {
				args = append(args, "--cache.gc", "0")
			}
			p.run(append(args, c.export(t, 0, height))...).exits(0)
		}
		importUpTo(patientHeight - 8)
		p.forgetGenesisState()
		p.settle()
		importUpTo(patientHeight - 4)
		importUpTo(patientHeight)
		return p.geth
	})}
}

var grownContents sync.Map

// original gives the contents of a sound database from `grown`.
func (p patient) original() entries {
	read, _ := grownContents.LoadOrStore(p.engine+p.scheme, sync.OnceValue(p.contents))
	return read.(func() entries)()
}

// fileHashes has the contents of every file, and the names of all folders.
func fileHashes(dir string) map[string]string {
	hashes := map[string]string{}
	check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		hashes[path] = must(entry.Info()).Mode().String()
		if entry.Type().IsRegular() {
			hashes[path] += string(crypto.Keccak256(must(os.ReadFile(path))))
		}
		return err
	}))
	return hashes
}

func (g *geth) hasFiles(want map[string]string) {
	g.t.Helper()
	if got := fileHashes(g.dir); !maps.Equal(got, want) {
		g.t.Fatalf("these files differ: %q", differences(got, want))
	}
}
