package interop

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethdb"

	"reknit/interop/geth/fixture"
)

// smallCacheMiB makes small write buffers, and so several tables and levels from a small state.
const smallCacheMiB = 16

// faultCounts is the field `faults` of `reknit check`.
type faultCounts struct{ Nodes, Codes, Flat, Files, Blocks, History, Metadata, Indexes int }

// prediction is what reknit says that a start will do.
type prediction struct {
	StartsAt *int `json:"starts_at"`
	Erases   int
	Hazards  []string
	NextStep struct {
		Action, Text string
		MayStart     bool `json:"may_start"`
	} `json:"next_step"`
}

// verdict is the result of `reknit check`.
type verdict struct {
	prediction
	Client               string
	Unknown              []string
	Complete, Resumed    bool
	Quick                bool
	Engine, Scheme, Root string
	NodesRead            int `json:"nodes_read"`
	Faults               faultCounts
	NotChecked           []string `json:"not_checked"`
	FlatState            string   `json:"flat_state"`
	Rewind               int
	FaultList            string `json:"fault_list"`
	Findings             []struct {
		Kind, Defect, Account, Address string
		Count                          int
	}
	Damage []struct{ File, Kind string }
	Chain  struct {
		Head, Blocks int
		Frozen       int
		PrunedBefore int `json:"pruned_before"`
	}
}

func (p *process) verdict() (v verdict) {
	check(json.Unmarshal([]byte(p.stdout.String()), &v))
	return v
}

func (v verdict) checkedFlat() bool {
	return !slices.Contains(v.NotChecked, "flat")
}

// patient is a geth whose database is in a chosen engine.
type patient struct {
	*geth
	engine string
}

func inEachEngine(t *testing.T, test func(t *testing.T, engine string)) {
	for _, engine := range []string{fixture.PebbleV2, fixture.PebbleV1, fixture.LevelDB} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			test(t, engine)
		})
	}
}

func inEachEngineAndScheme(t *testing.T, test func(t *testing.T, engine, scheme string)) {
	inEachEngine(t, func(t *testing.T, engine string) {
		inBothSchemes(t, func(t *testing.T, scheme string) {
			isUsual := (engine == fixture.LevelDB) == (scheme == rawdb.HashScheme)
			if testing.Short() && !isUsual {
				t.Skip("the short form pairs Pebble with the path scheme, and LevelDB with the hash scheme")
			}
			test(t, engine, scheme)
		})
	})
}

// imported gives a stopped geth that has imported the test chain up to patientHeight.
func imported(t *testing.T, engine, scheme string) patient {
	return patient{engine: engine, geth: fromTemplate(t, scheme, "imported-"+engine, func() *geth {
		// geth keeps the engine that it finds.
		g := emptyGeth(t, setup{scheme: scheme})
		check(must(fixture.Open(engine, g.dir, smallCacheMiB)).Close())
		genesis := writeFile(t, "genesis.json", must(json.Marshal(testChain().genesis)))
		g.run("--cache.preimages", "init", genesis).exits(0)
		args := []string{"import", "--nocompaction"}
		if scheme == rawdb.PathScheme {
			// With no write buffer, the root on disk is neither the genesis nor the head.
			args = append(args, "--cache.gc", "0")
		}
		g.run(append(args, testChain().export(t, 0, patientHeight))...).exits(0)
		patient{g, engine}.forgetGenesisState()
		return g
	})}
}

// forgetGenesisState blanks geth's copy of it. A real chain's genesis is a tiny part of its state,
// and so no source for a repair.
func (p patient) forgetGenesisState() {
	p.edit(func(db ethdb.Database) {
		rawdb.WriteGenesisStateSpec(db, rawdb.ReadCanonicalHash(db, 0), []byte("{}"))
	})
}

// generated gives a database of several tables, with that many accounts.
func generated(t *testing.T, engine, scheme string, accounts int) patient {
	return patient{engine: engine, geth: fromTemplate(t, scheme, fmt.Sprint(engine, accounts), func() *geth {
		g := emptyGeth(t, setup{scheme: scheme})
		fixture.Write(g.dir, engine, scheme, fixture.Shape{Accounts: accounts}, fixture.Loss{}, smallCacheMiB)
		return g
	})}
}

// edit opens the database with its own engine.
func (p patient) edit(change func(db ethdb.Database)) {
	store := must(fixture.Open(p.engine, p.dir, smallCacheMiB))
	db := must(rawdb.Open(store, rawdb.OpenOptions{Ancient: p.ancient("")}))
	change(db)
	check(db.SyncKeyValue())
	check(db.Close())
}

// command names this geth's folders to reknit.
func (g *geth) command(name string, flags ...string) []string {
	if g.hasColdDisk {
		flags = append([]string{"--ancient", g.ancient("")}, flags...)
	}
	return append([]string{name, g.dir}, flags...)
}

// check runs `reknit check`, and fails if that changes any file.
func (g *geth) check(exitCode int) *process {
	g.t.Helper()
	before := fileStamps(g.dir)
	run := newReknit(g.t).run(g.command("check")...).exits(exitCode)
	equal(g.t, "the folder being unchanged", maps.Equal(before, fileStamps(g.dir)), true)
	return run
}

// finds expects exactly these faults.
func (g *geth) finds(faults faultCounts) verdict {
	g.t.Helper()
	isSound, exitCode := faults == faultCounts{}, 3
	if isSound {
		exitCode = 0
	}
	result := g.check(exitCode).verdict()
	equal(g.t, "the faults", result.Faults, faults)
	equal(g.t, "complete", result.Complete, isSound)
	return result
}

// checkText gives what a person reads, and its last line.
func (g *geth) checkText(exitCode int) (text, lastLine string) {
	g.t.Helper()
	run := spawn(g.t, env("REKNIT_BIN"), "--datadir", g.t.TempDir(), "check", g.dir).exits(exitCode)
	text = strings.TrimSpace(run.stdout.String())
	return text, text[strings.LastIndex(text, "\n")+1:]
}

// refuses expects a message that does not speak of damage, and no verdict.
func (g *geth) refuses(message string) {
	g.t.Helper()
	run := newReknit(g.t).run("check", g.dir).exits(1)
	contains(g.t, run.stderr.String(), message)
	equal(g.t, "the result", run.stdout.String(), "")
	equal(g.t, "speaking of damage", strings.Contains(run.stderr.String(), "damage"), false)
}

// fileStamps has the time and the contents of every file and folder.
func fileStamps(dir string) map[string]string {
	stamps := map[string]string{}
	check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		check(err)
		stamps[path] = must(entry.Info()).ModTime().String()
		if entry.Type().IsRegular() {
			stamps[path] += string(crypto.Keccak256(must(os.ReadFile(path))))
		}
		return nil
	}))
	return stamps
}
