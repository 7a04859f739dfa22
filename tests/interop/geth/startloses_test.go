package interop

// Sound data that a repair must keep, and data that is still there for it to find.

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/ethereum/go-ethereum/core/rawdb"

	"reknit/interop/geth/fixture"
)

func TestStartKeepsAnArchivesHistoryWhenItsEndIsLost(t *testing.T) {
	t.Parallel()
	p := archiveByPath.node(t)
	cutBy(p.ancient("state/account.data.0000.cdat"), 5)
	equal(t, "trimming", p.copy(t).isCured(headHeight, "--from", archiveByPath.node(t).dir).did("trim_history"), false)

	result := p.repair("--yes").exits(3).outcome()
	equal(t, "trimming", result.did("trim_history"), false)
	equal(t, "what it needs", strings.Join(result.NeedsDiscard, " "), "history")
	equal(t, "being able to start", result.NextStep.MayStart, true)
	found := p.copy(t).examine(lively())
	equal(t, "the start", found.head, headHeight)
	equal(t, "an older state being lost", found.lacks[lack{"old state 1 of " + busy.Hex()[36:], 0}], false)

	p = archiveByPath.node(t)
	rewrite(p.ancient("state/account.index.0000.cdat"), zeroMiddle)
	result = p.mends("--discard", "history")
	equal(t, "resetting the index", slices.Contains(result.Reset, "history"), true)
	found = p.examine(lively())
	equal(t, "the indexer sticking", found.lacks[lack{"indexing", 0}] || found.lacks[lack{"import", 0}], false)
}

func TestStartKeepsTheLogsAfterALostOne(t *testing.T) {
	t.Parallel()
	p := patient{emptyGeth(t, setup{scheme: rawdb.PathScheme}), fixture.PebbleV2}
	p.run("init", writeFile(t, "genesis.json", must(json.Marshal(largeChain().genesis)))).exits(0)
	logs := p.files("*.log")
	equal(t, "having several logs", len(logs) > 1, true)
	original := p.contents()
	remove(logs[0])
	result := p.repair("--yes").exits(0).outcome()
	equal(t, "cutting the log", result.LogCut, false)
	isState := func(key string) bool { return strings.ContainsAny(key[:1], "AOaoc") }
	equal(t, "losing state", slices.ContainsFunc(differences(p.contents(), original), isState), false)
}

func TestStartReadsLogsInTheirOwnFolder(t *testing.T) {
	t.Parallel()
	p, logs := plainByPath.node(t), t.TempDir()
	p.settle()
	for _, file := range append(p.files("*.log"), p.files("OPTIONS-*")...) {
		remove(file)
	}
	open := func() *pebble.DB {
		return must(pebble.Open(fixture.Chaindata(p.dir), &pebble.Options{WALDir: logs, Logger: fixture.QuietLogger{Logger: pebble.DefaultLogger}}))
	}
	db := open()
	check(db.Set([]byte("only-in-the-log"), []byte("kept"), pebble.Sync))
	check(db.Close())
	contains(t, strings.Join(p.finds(faultCounts{}).Unknown, " "), "only-in-the-log")

	rewrite(largest(p.files(tableFiles)), flipBit)
	p.mends()
	db = open()
	defer db.Close()
	value, closer, err := db.Get([]byte("only-in-the-log"))
	equal(t, "the error", err, nil)
	defer closer.Close()
	equal(t, "the write", string(value), "kept")
}

func TestStartOfANewerGethGetsNoVerdictAndNoWrite(t *testing.T) {
	const metaBytes = 73
	harms{
		"history item": func(p patient) {
			rewrite(p.ancient("state/history.meta.0000.rdat"), func(items []byte) []byte { items[40*metaBytes] = 9; return items })
		},
		"meta file": func(p patient) {
			rewrite(p.ancient("chain/bodies.meta"), func(meta []byte) []byte { meta[1] = 9; return meta })
		},
		"journal": func(p patient) { rewrite(p.journal(), func(journal []byte) []byte { journal[0] = 9; return journal }) },
	}.each(t, plainByPath.node, func(t *testing.T, p patient) {
		cutBy(p.ancient("chain/receipts.cidx"), 20*indexEntryBytes)
		before := fileHashes(p.dir)
		p.refuses("newer than this reknit")
		p.repair("--yes", "--discard", "history").exits(1)
		p.hasFiles(before)
	})
}

func TestStartOfARepairShowsItsPlanWithJSONToo(t *testing.T) {
	t.Parallel()
	p := plainByPath.node(t)
	cutBodyIndex(p)
	contains(t, p.repair("--yes").exits(0).stderr.String(), "The repair will:")
}

//go:embed testdata/bad_sector.c
var badSectorSource []byte

// repairOnBadDisk makes the middle sector of `file` unreadable, and counts the attempts to read it.
func (g *geth) repairOnBadDisk(file string, flags ...string) (run *process, attempts int) {
	return newReknit(g.t).runOnBadDisk(file, g.command("repair", append(flags, "--yes")...)...)
}

func (r reknit) runOnBadDisk(file string, args ...string) (run *process, attempts int) {
	shim, log := filepath.Join(r.t.TempDir(), "bad_sector.so"), writeFile(r.t, "attempts", nil)
	source := writeFile(r.t, "bad_sector.c", badSectorSource)
	spawn(r.t, "cc", "-shared", "-fPIC", "-o", shim, source).exits(0)
	info := must(os.Stat(file))
	settings := []string{
		"LD_PRELOAD=" + shim, "BAD_LOG=" + log, fmt.Sprint("BAD_INODE=", info.Sys().(*syscall.Stat_t).Ino), fmt.Sprint("BAD_OFFSET=", info.Size()/2&^4095),
		env("REKNIT_BIN"), "--datadir", r.dir, "--json",
	}
	run = spawn(r.t, "env", append(settings, args...)...)
	run.exitCode()
	return run, bytes.Count(must(os.ReadFile(log)), []byte("\n"))
}

func TestStartOnABadSectorIsDamageThatIsReadOnce(t *testing.T) {
	for name, file := range map[string]func(patient) string{
		"freezer":       func(p patient) string { return p.ancient("chain/bodies.0000.cdat") },
		"freezer index": func(p patient) string { return p.ancient("chain/bodies.cidx") },
		"meta file":     func(p patient) string { return p.ancient("chain/bodies.meta") },
		"history":       func(p patient) string { return p.ancient("state/account.data.0000.cdat") },
		"journal":       func(p patient) string { return p.journal() },
		"table":         func(p patient) string { return largest(p.files(tableFiles)) },
		"log":           patient.log,
		"manifest":      patient.manifest,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := plainByPath.node(t)
			run, attempts := p.repairOnBadDisk(file(p), "--from", plainByPath.node(t).dir)
			equal(t, "writing", run.exits(0).outcome().Applied, true)
			// One read meets the error, and one more finds which of its sectors is the bad one.
			if attempts < 1 || attempts > 2 {
				t.Fatalf("the sector was asked for %d times", attempts)
			}
			p.startsAsPredicted()
		})
	}
}

func TestStartKeepsTheLayersOfAJournalThatLacksItsEnd(t *testing.T) {
	t.Parallel()
	p := plainByPath.node(t)
	cutBy(p.journal(), 100)
	p.isCured(headHeight - 1)
}

func TestStartAfterAFlippedBitInAFrozenBlockNeedsNoSource(t *testing.T) {
	flip := func(table string) func(patient) {
		return func(p patient) { rewrite(p.ancient("chain/"+table+".0000.cdat"), flipBit) }
	}
	harms{"header": flip("headers"), "body": flip("bodies"), "receipts": flip("receipts")}.each(t, byPath, func(t *testing.T, p patient) {
		p.isCured(headHeight)
	})
}

func TestStartAfterTwoTablesAreSwappedNeedsNoSource(t *testing.T) {
	t.Parallel()
	p := manyTables.node(t)
	tables, aside := p.files(tableFiles), filepath.Join(p.dir, "aside")
	first, second := tables[3], tables[len(tables)-3]
	for _, move := range [][2]string{{first, aside}, {second, first}, {aside, second}} {
		check(os.Rename(move[0], move[1]))
	}
	p.mends()
	equal(t, "the keys that differ", len(differences(p.contents(), manyTables.record(t).now)), 0)
}

func TestStartTakesOldBlocksFromEraFiles(t *testing.T) {
	t.Parallel()
	p, eras := byPath(t), t.TempDir()
	writeEra(filepath.Join(eras, "dev-00000-00000000.era1"), lively(), frozenHeight)
	zeroBodies(p)
	remove(p.ancient("chain/headers.0000.cdat"))
	rewrite(p.ancient("chain/receipts.0000.cdat"), zeroMiddle)
	p.isCured(headHeight, "--from", eras)
}

func TestStartOfARepairFollowsNoLinkInPlaceOfItsFolder(t *testing.T) {
	t.Parallel()
	for _, folder := range []string{"..", "chain"} {
		p, target := byPath(t), t.TempDir()
		cutBodyIndex(p)
		check(os.Symlink(target, filepath.Join(p.ancient(folder), "reknit-repair")))
		before := fileStamps(target)
		contains(t, p.repair("--yes").exits(1).stderr.String(), "reknit-repair")
		equal(t, "the link's target", fmt.Sprint(fileStamps(target)), fmt.Sprint(before))
	}
}

func TestStartOfAnUndoWithoutConsentRemovesNothing(t *testing.T) {
	t.Parallel()
	p := byPath(t)
	scratch := filepath.Join(fixture.Chaindata(p.dir), "reknit-repair", "scratch")
	check(os.MkdirAll(scratch, 0o700))
	check(os.WriteFile(filepath.Join(scratch, "left"), []byte("by a killed repair"), 0o600))
	before := fileHashes(p.dir)
	p.repair("--undo").exits(1)
	p.hasFiles(before)
}

func TestStartOfGethLetsOneCommandDeleteAllOldFiles(t *testing.T) {
	t.Parallel()
	p := byPath(t)
	for _, harm := range []func(patient){cutBodyIndex, func(p patient) { cutBy(p.journal(), 100) }} {
		harm(p)
		p.mends()
	}
	kept := func() (count int) {
		for path := range fileHashes(p.dir) {
			if filepath.Base(path) == "reknit-repair" {
				count++
			}
		}
		return count
	}
	p.start()
	p.repair("--clean").exits(3)
	equal(t, "the folders kept", kept(), 3)
	p.repair("--clean", "--yes").exits(0)
	equal(t, "the folders kept", kept(), 0)
	p.stop()
	p.startsAsPredicted()
}
