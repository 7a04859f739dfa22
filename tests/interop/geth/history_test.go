package interop

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/ethdb"
	"github.com/ethereum/go-ethereum/triedb"
	"github.com/ethereum/go-ethereum/triedb/pathdb"
)

// diskHeight is the block whose state the path scheme has on disk, below the journal's 128 and
// the empty blocks between them.
const diskHeight = headHeight - 136

func loseHistory(p patient) { check(os.RemoveAll(p.ancient("state"))) }

func TestHistoryWithAGapIsGivenUp(t *testing.T) {
	harms{
		"lost": loseHistory,
		"cut":  func(p patient) { cutBy(p.ancient("state/account.data.0000.cdat"), 500) },
	}.each(t, byPath, func(t *testing.T, p patient) {
		equal(t, "finding it", p.check(3).verdict().Faults.History > 0, true)
		text, _ := p.repairText(3)
		contains(t, text, "roll back 0 blocks at most")
		p.isCured(headHeight)
	})
}

// rollsBackTo has geth use its state history.
func (g *geth) rollsBackTo(height int) {
	g.t.Helper()
	check(g.start().call(nil, "debug_setHead", hexutil.Uint64(height)))
	equal(g.t, "the root after a rollback", g.headRoot(), lively().root(height))
	g.node.kill()
}

func TestHistoryIsKeptAsFarAsItSurvives(t *testing.T) {
	p := byPath(t)
	cutBy(p.ancient("state/storage.index.cidx"), 10*indexEntryBytes)
	remove(p.ancient("state/history.meta.ridx"))
	p.failsFirst()
	equal(t, "trimming", p.mends().did("trim_history"), false)
	p.copy(t).isWellAt(headHeight)
	p.rollsBackTo(5)

	p = byPath(t)
	rewrite(p.ancient("state/account.index.0000.cdat"), zeroMiddle)
	equal(t, "trimming", p.mends().did("trim_history"), true)
	p.copy(t).isWellAt(headHeight)
	p.rollsBackTo(diskHeight - 10)
}

func TestHistoryOfAnArchiveIsGivenUpOnlyIfGethCannotStart(t *testing.T) {
	archive := byPath(t)
	// geth itself waits for a sync before it builds the index.
	archive.edit(func(db ethdb.Database) {
		config := *pathdb.Defaults
		config.EnableStateIndexing, config.NoHistoryIndexDelay = true, true
		config.JournalDirectory = filepath.Dir(archive.journal())
		states := triedb.NewDatabase(db, &triedb.Config{PathDB: &config})
		for len(rawdb.ReadStateHistoryIndexMetadata(db)) == 0 {
			time.Sleep(10 * time.Millisecond)
		}
		check(states.Close())
	})

	p := patient{archive.copy(t), archive.engine}
	rewrite(p.ancient("state/account.index.0000.cdat"), zeroMiddle)
	damaged := fileHashes(p.dir)
	_, lastLine := p.repairText(3, "--yes")
	contains(t, lastLine, "geth can start")
	p.hasFiles(damaged)
	p.isWellAt(headHeight, "--gcmode", "archive")

	loseHistory(archive)
	text, _ := archive.repairText(3)
	contains(t, text, "ARCHIVE NODE")
	archive.mends()
	archive.isWellAt(headHeight, "--gcmode", "archive")
}

func TestHistoryInAWrongJournalIsCutOff(t *testing.T) {
	spoilt := func() patient {
		p := byPath(t)
		// The root of a block's state is in the journal once, and its last node follows.
		rewrite(p.journal(), func(journal []byte) []byte {
			at := bytes.Index(journal, lively().blocks[headHeight-6].Root().Bytes())
			journal[at+bytes.Index(journal[at:], []byte{0xf9, 0x02, 0x11, 0xa0})+10] ^= 1
			return journal
		})
		p.finds(faultCounts{History: 1})
		return p
	}
	p := spoilt()
	equal(t, "cutting", p.mends().did("cut_journal"), true)
	p.isWellAt(headHeight - 6)

	p = spoilt()
	p.mends(asPeer(later(t))...)
	p.isWellAt(headHeight)
}

func TestHeadWithoutItsJournalIsHealedFromAPeerOrLeftToGeth(t *testing.T) {
	harms{
		"lost": func(p patient) { remove(p.journal()) },
		"cut":  func(p patient) { rewrite(p.journal(), cutInHalf) },
	}.each(t, byPath, func(t *testing.T, p patient) {
		equal(t, "where geth starts", p.startingHeight(), diskHeight)
		_, lastLine := p.repairText(0)
		contains(t, lastLine, "goes back 136 blocks")
		result := p.isCured(headHeight, asPeer(later(t))...)
		equal(t, "healing", result.did("heal_head"), true)
	})
}

func TestHeadOfAKilledGethIsHealedInTheHashScheme(t *testing.T) {
	g := newGeth(t, rawdb.HashScheme, lively().genesis)
	g.importLively(frozenHeight)
	g.start().importLive(lively().export(t, frozenHeight, headHeight))
	g.node.kill()
	// The kill may have cost it the newest blocks too.
	head := g.finds(faultCounts{}).Chain.Head
	equal(t, "healing", g.isCured(head, asPeer(later(t))...).did("heal_head"), true)
}

func TestHeadIsSetBackToTheNewestState(t *testing.T) {
	p := byHash(t)
	p.editKeys(func(db ethdb.KeyValueStore) {
		// With the flat state gone too, nothing can rebuild what the last block changed.
		read := nodeReader(func(_ common.Hash, _ []byte, hash common.Hash) []byte { return rawdb.ReadLegacyTrieNode(db, hash) })
		kept := map[common.Hash]bool{}
		older, _ := read.walk(lively().blocks[headHeight-2].Root())
		for _, node := range older {
			kept[node.hash] = true
		}
		newest, _ := read.walk(lively().blocks[headHeight-1].Root())
		for _, node := range newest {
			if !kept[node.hash] {
				rawdb.DeleteLegacyTrieNode(db, node.hash)
			}
		}
		rawdb.DeleteSnapshotJournal(db)
	})
	equal(t, "setting back", p.isCured(headHeight-1).did("set_back"), true)
}
