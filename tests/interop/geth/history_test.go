package interop

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/ethdb"
)

// diskHeight is the block whose state the path scheme has on disk, below the journal's 128 and
// the empty blocks between them.
const diskHeight = headHeight - 136

func loseHistory(p patient) { check(os.RemoveAll(p.ancient("state"))) }

func TestHistoryOfWhichNothingIsLeftStartsAfresh(t *testing.T) {
	p := byPath(t)
	loseHistory(p)
	equal(t, "finding it", p.check(3).verdict().Faults.History > 0, true)
	p.isCured(headHeight)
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
	contains(t, p.repair("--yes").exits(3).outcome().NextStep.Text, "geth can start", "--from", "--discard history")
	text, _ := p.repairText(3, "--discard", "history")
	contains(t, text, "GIVE UP")
	equal(t, "trimming", p.mends("--discard", "history").did("trim_history"), true)
	p.copy(t).isWellAt(headHeight)
	p.rollsBackTo(diskHeight - 10)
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
	p.mends("--from", byPath(t).dir)
	p.isWellAt(headHeight)
}

func TestHeadWithoutItsJournalIsLeftToGeth(t *testing.T) {
	p := byPath(t)
	remove(p.journal())
	before := fileHashes(p.dir)
	_, lastLine := p.repairText(0, append(asPeer(later(t)), "--yes")...)
	contains(t, lastLine, fmt.Sprint("go back to block ", diskHeight))
	p.hasFiles(before)
	equal(t, "where geth starts", p.startsAsPredicted(), diskHeight)
}

func TestHeadThatIsStrandedIsHealedToAFinalBlock(t *testing.T) {
	p := past{kind: "snap-synced", scheme: rawdb.HashScheme}.node(t)
	p.editKeys(func(db ethdb.KeyValueStore) {
		for _, block := range lively().blocks[:headHeight] {
			rawdb.DeleteLegacyTrieNode(db, block.Root())
		}
		rawdb.DeleteSnapshotJournal(db)
		rawdb.DeleteSnapshotRoot(db)
		rawdb.WriteFinalizedBlockHash(db, lively().blocks[179].Hash())
	})
	p.warns("stranded")
	equal(t, "healing", p.mends(asPeer(later(t))...).did("heal_head"), true)
	equal(t, "where geth starts", p.startsAsPredicted(), 180)
}

func TestHeadOfAHashSchemeWithoutItsStateGoesBack(t *testing.T) {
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
