package interop

// Damage after which geth would fail, or erase data, when it starts.

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/ethdb"

	"reknit/interop/geth/fixture"
)

var (
	plainByPath   = past{kind: "plain", scheme: rawdb.PathScheme}
	plainByHash   = past{kind: "plain", scheme: rawdb.HashScheme}
	archiveByPath = past{kind: "archive", scheme: rawdb.PathScheme}
)

// warns expects a check to find damage, and to name these hazards of a start.
func (g *geth) warns(hazards ...string) verdict {
	g.t.Helper()
	result := g.check(3).verdict()
	for _, hazard := range hazards {
		contains(g.t, strings.Join(result.Hazards, " "), hazard)
	}
	return result
}

// startsAsPredicted has geth confirm a sound check, and gives the block.
func (g *geth) startsAsPredicted() int {
	g.t.Helper()
	height := *g.finds(faultCounts{}).StartsAt
	g.isWellAt(height)
	return height
}

func (p patient) put(key string, value []byte) {
	p.editKeys(func(db ethdb.KeyValueStore) {
		if value == nil {
			check(db.Delete([]byte(key)))
		} else {
			check(db.Put([]byte(key), value))
		}
	})
}

func configKey() string {
	return "ethereum-config-" + string(lively().genesis.ToBlock().Hash().Bytes())
}

func TestStartNeedsTheChainsConfiguration(t *testing.T) {
	t.Parallel()
	p := plainByPath.node(t)
	p.put(configKey(), nil)
	equal(t, "the faults", p.warns("config").Faults, faultCounts{Metadata: 1})
	contains(t, p.repair("--yes").exits(3).outcome().NextStep.Text, "keep geth stopped", "genesis file")
	p.copy(t).isCured(headHeight, "--from", plainByHash.node(t).dir)

	other := writeFile(t, "other.json", must(json.Marshal(testChain().genesis)))
	contains(t, p.repair("--yes", "--from", other).exits(1).stderr.String(), "genesis of another chain")
	savedOnWindows := bytes.ReplaceAll(must(json.MarshalIndent(lively().genesis, "", " ")), []byte("\n"), []byte("\r\n"))
	p.isCured(headHeight, "--from", writeFile(t, "genesis.json", append([]byte("\ufeff"), savedOnWindows...)))
}

func TestStartOnALostMarkerDropsTheKeysAndACopyBringsThemBack(t *testing.T) {
	t.Parallel()
	p := plainByPath.node(t)
	remove(p.pointer())
	p.warns("engine")
	p.restart()
	p.repair("--yes").exits(3)
	p.mends("--from", plainByPath.node(t).dir)
	p.startsAsPredicted()
}

func TestStartWithAnOlderConfigurationThatShowsThroughIsDamage(t *testing.T) {
	t.Parallel()
	p := plainByPath.node(t)
	p.settle()
	newer := *lively().genesis.Config
	newer.MergeNetsplitBlock = common.Big257
	db := must(pebble.Open(fixture.Chaindata(p.dir), &pebble.Options{DisableAutomaticCompactions: true, Logger: fixture.QuietLogger{Logger: pebble.DefaultLogger}}))
	check(db.Set([]byte(configKey()), must(json.Marshal(newer)), pebble.Sync))
	check(db.Flush())
	check(db.Close())
	backup := p.copy(t)
	remove(last(p.files(tableFiles)))

	alone := p.copy(t)
	// The second run finds sound files, and must still tell of the doubt.
	for range 2 {
		equal(t, "what it needs", strings.Join(alone.repair("--yes").exits(3).outcome().NeedsDiscard, " "), "config")
	}
	alone.mends("--discard", "config")
	p.mends("--from", backup.dir)
	contains(t, p.contents()[configKey()], "mergeNetsplitBlock")
}

func TestStartWithoutTheDiskStatesIdWouldEraseTheHistory(t *testing.T) {
	t.Parallel()
	for _, id := range [][]byte{nil, {0, 0, 0, 0, 0, 0, 0, 9}} {
		p := plainByPath.node(t)
		remove(p.journal())
		p.put("LastStateID", id)
		p.warns("erases_history")
		equal(t, "setting it", p.mends().did("set_disk_state_id"), true)
		equal(t, "the start", p.startsAsPredicted(), diskHeight)
	}
}

func TestStartWithAPointerBelowTheFreezersEndWouldEraseBlocks(t *testing.T) {
	t.Parallel()
	for _, pointer := range []string{"LastFast", "LastBlock"} {
		p := plainByPath.node(t)
		p.put(pointer, lively().blocks[79].Hash().Bytes())
		equal(t, "erasing", p.warns().Erases > 0, true)
		p.isCured(headHeight)
	}
}

func TestStartInTheHashSchemeNeedsTheGenesisRoot(t *testing.T) {
	t.Parallel()
	p := plainByHash.node(t)
	p.put(string(lively().genesis.ToBlock().Root().Bytes()), nil)
	p.warns("wrong_scheme")
	p.mends()
	// With no --state.scheme, geth goes by that node.
	contains(t, spawn(t, env("GETH_BIN"), "--datadir", p.dir, "snapshot", "traverse-rawstate").exits(0).stderr.String(), "scheme=hash")
	p.isWellAt(headHeight)
}

func TestStartNeedsTheMetaFileOfAnEmptyTable(t *testing.T) {
	t.Parallel()
	for _, harm := range []func([]byte) []byte{func(meta []byte) []byte { return meta[:2] }, func(meta []byte) []byte { return make([]byte, len(meta)) }} {
		p := past{kind: "snap-synced", scheme: rawdb.PathScheme}.node(t)
		rewrite(p.ancient("state/account.data.meta"), harm)
		p.warns("history")
		p.isCured(headHeight)
	}
}

func TestStartThatErasedTheBodiesIsALossAndNoPruning(t *testing.T) {
	t.Parallel()
	p := plainByPath.node(t)
	remove(p.ancient("chain/bodies.cidx"))
	p.warns("erases_bodies")
	p.restart()
	contains(t, p.repair("--yes").exits(3).outcome().NextStep.Text, "--peer", "--pruned-before 121")
	newReknit(t).run("check", p.dir, "--pruned-before", "121").exits(0)

	// After a crash it would go back to a block that has no body.
	remove(p.journal())
	p.warns("resets_chain")
	newReknit(t).run("check", p.dir, "--pruned-before", "121").exits(3)
	p.mends(asPeer(later(t))...)
	p.startsAsPredicted()
}

func TestStartWithoutTheAncientFolderGetsNoVerdictUntilItIsNamed(t *testing.T) {
	t.Parallel()
	p := plainByPath.node(t)
	check(os.RemoveAll(p.ancient("")))
	p.refuses("--ancient")
	p.repair("--yes", "--from", plainByPath.node(t).dir).exits(1)
	p.mends("--ancient", p.ancient(""), "--from", plainByPath.node(t).dir)
	p.isWellAt(headHeight)
}

func TestStartNeedsTheHistoryOfTrieNodes(t *testing.T) {
	t.Parallel()
	p := archiveByPath.node(t)
	cutBy(p.ancient("trienode/trienode.value.0001.rdat"), 3000)
	p.warns("history")
	p.isCured(headHeight, "--from", archiveByPath.node(t).dir)
}

func TestStartOfALinkedDatabaseIsJudgedOnlyWithItsJournal(t *testing.T) {
	t.Parallel()
	p, moved := plainByPath.node(t), filepath.Join(t.TempDir(), "chaindata")
	cutBodyIndex(p)
	check(os.Rename(fixture.Chaindata(p.dir), moved))
	check(os.Symlink(moved, fixture.Chaindata(p.dir)))
	before := fileHashes(moved)
	contains(t, newReknit(t).run("repair", moved, "--yes").exits(1).stderr.String(), "name geth's data directory")
	equal(t, "the files being unchanged", maps.Equal(before, fileHashes(moved)), true)
	p.mends()
	p.isWellAt(headHeight)
}

func TestStartNeedsItsSideFiles(t *testing.T) {
	t.Parallel()
	spoil := func(file string) { check(os.WriteFile(file, bytes.Repeat([]byte("rubbish "), 9), 0o600)) }
	for _, pattern := range []string{"blobpool/limbo/*.bag", "nodes/CURRENT"} {
		p := plainByPath.node(t)
		spoil(must(filepath.Glob(filepath.Join(p.dir, "geth", pattern)))[0])
		text, _ := p.checkText(3)
		contains(t, text, strings.Split(pattern, "/")[0])
		equal(t, "moving it aside", p.isCured(headHeight).did("move_aside"), true)
	}

	p := plainByPath.node(t)
	spoil(filepath.Join(p.dir, "geth", "jwtsecret"))
	p.failsFirst()
	before := fileHashes(p.dir)
	contains(t, p.repair("--yes").exits(3).outcome().NextStep.Text, "jwtsecret")
	p.hasFiles(before)

	p = plainByHash.node(t)
	spoil(filepath.Join(p.dir, "geth", "statebloom."+word(7).Hex()+".bf.gz"))
	contains(t, strings.Join(p.finds(faultCounts{}).Unknown, " "), "statebloom")
	p.isWellAt(headHeight)
}

func TestStartWithAHoleInTheIndexOfLogsWouldHideLogs(t *testing.T) {
	t.Parallel()
	p := plainByPath.node(t)
	rows := slices.DeleteFunc(slices.Collect(maps.Keys(plainByPath.record(t).now)), func(key string) bool { return !strings.HasPrefix(key, "fm-r") })
	p.editKeys(func(db ethdb.KeyValueStore) {
		for _, key := range rows {
			check(db.Delete([]byte(key)))
		}
	})
	equal(t, "the faults", p.warns().Faults, faultCounts{Indexes: 1})
	equal(t, "what is reset", strings.Join(p.isCured(headHeight).Reset, " "), "logs")
}

func TestStartOfAHashArchiveNeedsItsOldStates(t *testing.T) {
	t.Parallel()
	archive := past{kind: "archive", scheme: rawdb.HashScheme}
	p := archive.node(t)
	p.editKeys(func(db ethdb.KeyValueStore) {
		v := newVandal(db, p.scheme, lively().blocks[9].Root())
		v.drop(last(v.towardsAccount(busy)))
	})
	equal(t, "finding it", p.warns().Faults.Nodes > 0, true)
	p.isCured(headHeight, "--from", archive.node(t).dir)
}

func TestStartAfterRestoringPrunedBlocksMustDropItsFlag(t *testing.T) {
	t.Parallel()
	p := past{kind: "pruned", scheme: rawdb.PathScheme}.node(t)
	contains(t, p.mends("--restore-pruned", "--from", later(t).dir).NextStep.Text, "Drop --history.chain")
	p.isWellAt(headHeight)
}

func TestStartAfterACrashErasesBlocksThatARepairSaves(t *testing.T) {
	t.Parallel()
	p := past{kind: "plain", scheme: rawdb.PathScheme, isKilled: true}.node(t)
	found := p.finds(faultCounts{})
	contains(t, found.NextStep.Text, "erase the", "repair --yes")
	equal(t, "what is erased", *found.StartsAt+found.Erases, found.Chain.Head)
	equal(t, "saving unasked", p.repair().exits(0).outcome().SavedBlocks, "")

	saved := p.repair("--yes").exits(0).outcome().SavedBlocks
	p.restart()
	p.run("import", "--nocompaction", saved).exits(0)
	equal(t, "the head after the import", p.start().height(), found.Chain.Head)
}

func TestStartThatErasedAPrunedNodesBodiesIsUndoneFromAPrunedCopy(t *testing.T) {
	t.Parallel()
	pruned := past{kind: "pruned", scheme: rawdb.PathScheme}
	p := pruned.node(t)
	remove(p.ancient("chain/bodies.cidx"))
	p.warns("freezer")
	remove(p.ancient("chain/bodies.meta"))
	p.restart()
	p.copy(t).mends("--from", pruned.node(t).dir)
	asBefore := p.copy(t)
	equal(t, "asking to drop the flag", strings.Contains(asBefore.mends("--from", later(t).dir, "--pruned-before", "10").NextStep.Text, "--history.chain"), false)
	equal(t, "the tail", asBefore.finds(faultCounts{}).Chain.PrunedBefore, prunedBefore)
	contains(t, p.mends("--from", later(t).dir).NextStep.Text, "Drop --history.chain")
}

func TestStartOnAPublicNetworkTakesNoOlderConfigurationUnasked(t *testing.T) {
	t.Parallel()
	public := bytes.Replace(must(json.Marshal(lively().genesis.Config)), []byte("1337"), []byte("1"), 1)
	p, older, current := plainByPath.node(t), plainByPath.youth(t), plainByPath.node(t)
	p.put(configKey(), nil)
	older.put(configKey(), public)
	current.put(configKey(), public)
	contains(t, p.repair("--yes", "--from", older.dir).exits(3).outcome().NextStep.Text, "--discard config")
	p.mends("--from", older.dir, "--from", current.dir)
}
