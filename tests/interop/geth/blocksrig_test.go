package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/ethdb"

	"reknit/interop/geth/fixture"
)

func (g *geth) importLively(height int) {
	args := []string{"import", "--nocompaction"}
	if g.scheme == rawdb.PathScheme {
		args = append(args, "--cache.gc", "0")
	}
	g.run(append(args, lively().export(g.t, 0, height))...).exits(0)
}

// frozen gives a stopped geth at headHeight, with old blocks in its freezer and no spare copy of them.
func frozen(t *testing.T, scheme string) patient {
	return patient{engine: fixture.PebbleV2, geth: fromTemplate(t, scheme, "frozen", func() *geth {
		p := patient{engine: fixture.PebbleV2, geth: newGeth(t, scheme, lively().genesis)}
		p.importLively(headHeight)
		p.indexTransactions()
		p.edit(func(db ethdb.Database) {
			rawdb.WriteFinalizedBlockHash(db, lively().blocks[frozenHeight-1].Hash())
			check(db.(interface{ Freeze() error }).Freeze())
		})
		p.settle()
		return p.geth
	})}
}

// frozenByOldGeth is the same, written and run by geth v1.13.
func frozenByOldGeth(t *testing.T, scheme string) patient {
	g := fromTemplate(t, scheme, "frozen-v1.13", func() *geth {
		g := emptyGeth(t, setup{scheme: scheme, isOld: true})
		genesis := bytes.Replace(must(json.Marshal(lively().genesis)), []byte(`"chainId"`), []byte(`"terminalTotalDifficultyPassed":true,"chainId"`), 1)
		g.run("--db.engine", "leveldb", "init", writeFile(t, "genesis.json", genesis)).exits(0)
		g.importLively(headHeight)
		// Only a node saves its journal when it stops.
		g.start().importLive(lively().export(t, 0, headHeight))
		g.stop()
		spawn(t, env("OLD_FREEZE_BIN"), fixture.Chaindata(g.dir), fmt.Sprint(headHeight-frozenHeight)).exits(0)
		g.run("db", "compact").exits(0)
		return g
	})
	return patient{engine: fixture.LevelDB, geth: g}
}

// later gives a stopped geth that has moved on to laterHeight.
func later(t *testing.T) *geth {
	return fromTemplate(t, rawdb.PathScheme, "later", func() *geth {
		g := frozen(t, rawdb.PathScheme)
		g.importLively(laterHeight)
		return g.geth
	})
}

func asPeer(g *geth) []string {
	return []string{"--peer", g.start().enode.URLv4()}
}

func (g *geth) ancient(name string) string {
	if g.hasColdDisk {
		return filepath.Join(g.dir, "cold", name)
	}
	return filepath.Join(fixture.Chaindata(g.dir), "ancient", name)
}

func (g *geth) journal() string {
	return filepath.Join(g.dir, "geth", "triedb", "merkle.journal")
}

// editKeys opens the engine alone, so that nothing repairs or cuts the freezer.
func (p patient) editKeys(change func(db ethdb.KeyValueStore)) {
	store := must(fixture.Open(p.engine, p.dir, smallCacheMiB))
	change(store)
	for _, key := range []string{"\x00", "\xff\xff"} {
		check(store.Delete([]byte(key)))
	}
	// Older versions of the keys would give a repair an easy way out.
	check(store.Compact(nil, nil))
	check(store.Close())
	check(must(fixture.Open(p.engine, p.dir, smallCacheMiB)).Close())
}

func cutBy(file string, bytes int) {
	check(os.Truncate(file, must(os.Stat(file)).Size()-int64(bytes)))
}

func zeroMiddle(contents []byte) []byte {
	clear(contents[len(contents)/2 : len(contents)*5/8])
	return contents
}

// ailment runs geth, and says what is wrong: nothing, if it starts at `head` and lacks nothing.
func (g *geth) ailment(head int, flags ...string) string {
	found := g.examine(lively(), flags...)
	switch {
	case found.refusal != "":
		return "it does not start: " + found.refusal
	case found.head != head:
		return fmt.Sprintf("it starts at block %d: %s", found.head, found.log)
	}
	return strings.Join(found.lacksUpTo(head), ", ")
}

// failsFirst tries a copy, since starting geth can make it worse.
func (g *geth) failsFirst() {
	g.t.Helper()
	if g.copy(g.t).ailment(headHeight) == "" {
		g.t.Fatal("geth does not mind the harm")
	}
}

func (g *geth) isWellAt(head int, flags ...string) {
	g.t.Helper()
	equal(g.t, "what is wrong with geth", g.ailment(head, flags...), "")
}

// isCured has one repair mend all, undoes that, and lets a second check and geth judge it.
func (g *geth) isCured(head int, flags ...string) outcome {
	g.t.Helper()
	g.failsFirst()
	damaged := fileHashes(g.dir)
	g.mends(flags...)
	g.repair("--undo", "--yes").exits(0)
	g.hasFiles(damaged)
	result := g.mends(flags...)
	g.finds(faultCounts{})
	g.isWellAt(head)
	return result
}

// did tells whether a repair had a step of that kind.
func (o outcome) did(kind string) bool {
	return slices.ContainsFunc(o.Steps, func(step step) bool { return step.Kind == kind })
}
