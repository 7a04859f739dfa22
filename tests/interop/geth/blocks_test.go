package interop

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/ethdb"
)

const indexEntryBytes = 6

type harms map[string]func(p patient)

func (all harms) each(t *testing.T, newPatient func(*testing.T) patient, test func(t *testing.T, p patient)) {
	for name, harm := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPatient(t)
			harm(p)
			test(t, p)
		})
	}
}

func byPath(t *testing.T) patient { return frozen(t, rawdb.PathScheme) }

func byHash(t *testing.T) patient { return frozen(t, rawdb.HashScheme) }

func cutBodyIndex(p patient) { cutBy(p.ancient("chain/bodies.cidx"), 20*indexEntryBytes) }

func zeroBodies(p patient) { rewrite(p.ancient("chain/bodies.0000.cdat"), zeroMiddle) }

func loseHashes(p patient) {
	remove(p.ancient("chain/hashes.ridx"))
	remove(p.ancient("chain/hashes.0000.rdat"))
}

func losePointers(p patient) {
	p.editKeys(func(db ethdb.KeyValueStore) {
		for _, key := range []string{"LastBlock", "LastHeader", "LastFast"} {
			check(db.Delete([]byte(key)))
		}
	})
}

func loseRecentBlocks(p patient) {
	p.editKeys(func(db ethdb.KeyValueStore) {
		for _, block := range lively().blocks[headHeight-40 : headHeight] {
			rawdb.DeleteBlockWithoutNumber(db, block.Hash(), block.NumberU64())
		}
	})
}

func TestBlocksAreMendedWithNoPeer(t *testing.T) {
	harms{
		"cut index":     cutBodyIndex,
		"no body index": func(p patient) { remove(p.ancient("chain/bodies.cidx")) },
		"zeroed index":  func(p patient) { rewrite(p.ancient("chain/receipts.cidx"), zeroMiddle) },
		"no hashes":     loseHashes,
		"wrong meta":    func(p patient) { check(os.WriteFile(p.ancient("chain/headers.meta"), []byte("rubbish"), 0o644)) },
		"no pointers":   losePointers,
		"no index at all": func(p patient) {
			for _, index := range must(filepath.Glob(p.ancient("chain/*idx"))) {
				remove(index)
			}
		},
		"no canonical hashes or numbers": func(p patient) {
			p.editKeys(func(db ethdb.KeyValueStore) {
				for _, block := range lively().blocks[150:160] {
					rawdb.DeleteCanonicalHash(db, block.NumberU64())
					rawdb.DeleteHeaderNumber(db, lively().blocks[block.NumberU64()-100].Hash())
				}
			})
		},
	}.each(t, byPath, func(t *testing.T, p patient) {
		found := p.check(3).verdict().Faults
		equal(t, "finding it", found.Blocks+found.Metadata > 0, true)
		p.isCured(headHeight)
	})
}

func TestBlocksAreFetched(t *testing.T) {
	lost := harms{
		"zeroed bodies":   zeroBodies,
		"no headers":      func(p patient) { remove(p.ancient("chain/headers.0000.cdat")) },
		"zeroed receipts": func(p patient) { rewrite(p.ancient("chain/receipts.0000.cdat"), zeroMiddle) },
		"recent blocks":   loseRecentBlocks,
		"a gap that geth has widened": func(p patient) {
			cutBodyIndex(p)
			contains(p.t, p.ailment(headHeight), "gap in the chain")
		},
	}
	t.Run("peer", func(t *testing.T) {
		lost.each(t, byPath, func(t *testing.T, p patient) { p.isCured(headHeight, asPeer(later(t))...) })
	})
	t.Run("copy", func(t *testing.T) {
		lost.each(t, byPath, func(t *testing.T, p patient) {
			p.mends("--from", later(t).dir)
			p.isWellAt(headHeight)
		})
	})
	t.Run("bare freezer", func(t *testing.T) {
		p := byPath(t)
		zeroBodies(p)
		p.isCured(headHeight, "--from", later(t).ancient(""))
	})
}

func TestBlocksThatNameTheHashSchemesStateAreMendedFirst(t *testing.T) {
	harms{"no pointers": losePointers, "recent blocks": loseRecentBlocks}.each(t, byHash, func(t *testing.T, p patient) {
		p.isCured(headHeight, "--from", later(t).dir)
	})
}

func TestBlocksOfAnOldGethAreMended(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		old := func(t *testing.T) patient { return frozenByOldGeth(t, scheme) }
		old(t).finds(faultCounts{})
		harms{
			"indexes, hashes and difficulties": func(p patient) {
				cutBodyIndex(p)
				loseHashes(p)
				remove(p.ancient("chain/diffs.0000.rdat"))
				check(os.RemoveAll(p.ancient("state")))
			},
			"blocks": func(p patient) {
				zeroBodies(p)
				loseRecentBlocks(p)
			},
		}.each(t, old, func(t *testing.T, p patient) { p.isCured(headHeight, asPeer(later(t))...) })
	})
}

func TestBlocksThatArePrunedOrMovedAreNoDamage(t *testing.T) {
	p := byPath(t)
	equal(t, "the blocks read", p.finds(faultCounts{}).Chain.Blocks, headHeight+1)
	p.edit(func(db ethdb.Database) { must(db.TruncateTail(rawdb.ChainFreezerBlockDataGroup, 50)) })
	equal(t, "the tail", p.finds(faultCounts{}).Chain.PrunedBefore, 50)

	moved := filepath.Join(t.TempDir(), "old blocks")
	check(os.Rename(p.ancient(""), moved))
	p.refuses("--ancient")
	run := newReknit(t).run("check", p.dir, "--ancient", moved).exits(0)
	equal(t, "the blocks read", run.verdict().Chain.Blocks, headHeight+1)
	contains(t, newReknit(t).run("check", p.dir, "--ancient", moved+"?").exits(1).stderr.String(), "old blocks?")

	other := imported(t, p.engine, rawdb.HashScheme)
	other.edit(func(db ethdb.Database) {
		rawdb.WriteFinalizedBlockHash(db, rawdb.ReadHeadBlockHash(db))
		check(db.(interface{ Freeze() error }).Freeze())
	})
	contains(t, p.repair("--yes", "--ancient", other.ancient("")).exits(1).stderr.String(), "another chain")
}

func TestBlocksInAMovedOrLostFolderAreMendedOnceItIsNamed(t *testing.T) {
	p, moved := byPath(t), filepath.Join(t.TempDir(), "ancient")
	cutBodyIndex(p)
	check(os.Rename(p.ancient(""), moved))
	p.mends("--ancient", moved)
	p.isWellAt(headHeight, "--datadir.ancient", moved)

	p, empty := byPath(t), t.TempDir()
	check(os.RemoveAll(p.ancient("")))
	p.mends(append(asPeer(later(t)), "--ancient", empty)...)
	p.isWellAt(headHeight, "--datadir.ancient", empty)
}

func TestBlocksAndStateCanBeCheckedApart(t *testing.T) {
	p := byPath(t)
	zeroBodies(p)
	state := newReknit(t).run("check", p.dir, "--only", "state").exits(0).verdict()
	contains(t, strings.Join(state.NotChecked, " "), "blocks")
	chain := newReknit(t).run("check", p.dir, "--only", "chain").exits(3).verdict()
	equal(t, "the nodes read", chain.NodesRead, 0)
	contains(t, strings.Join(chain.NotChecked, " "), "state")
}

func TestBlocksThatNoSourceHasGetTrueAdvice(t *testing.T) {
	p := byPath(t)
	cutBy(p.ancient("chain/bodies.0000.cdat"), 2000)
	text, lastLine := p.repairText(3, "--yes")
	contains(t, text, "left blank")
	contains(t, lastLine, "geth can start", "--peer ENODE")
	// The blanks have kept geth from cutting the other tables.
	equal(t, "the start", p.examine(lively()).head, headHeight)

	p = byPath(t)
	loseRecentBlocks(p)
	_, lastLine = p.repairText(3, "--yes")
	contains(t, lastLine, "keep geth stopped", "--peer ENODE")
	stranger := gethAt(t, rawdb.PathScheme, patientHeight)
	text, lastLine = p.repairText(3, append(asPeer(stranger), "--yes")...)
	contains(t, text, "on another chain")
	contains(t, lastLine, "on this chain")
	stranger.stop()
	_, lastLine = p.repairText(3, "--yes", "--give-up-after", "1s", "--peer", stranger.enode.URLv4())
	contains(t, lastLine, "a --peer that answers")
	behind := newGeth(t, rawdb.PathScheme, lively().genesis)
	_, lastLine = p.repairText(3, append(asPeer(behind), "--yes")...)
	contains(t, lastLine, "another --peer")

	liar := patient{later(t), p.engine}
	liar.editKeys(func(db ethdb.KeyValueStore) {
		block := lively().blocks[headHeight-10]
		rawdb.WriteBody(db, block.Hash(), block.NumberU64(), lively().blocks[0].Body())
	})
	text, _ = p.repairText(3, asPeer(liar.geth)...)
	contains(t, text, liar.peerAddress(), "do not prove")
	p.mends(append(asPeer(later(t)), "--peer", liar.enode.URLv4())...)
	p.isWellAt(headHeight)
}

func TestBlocksSurviveKills(t *testing.T) {
	eachSeed(t, *killCount, func(t *testing.T, seed int, random *rand.Rand) string {
		p := byPath(t)
		cutBodyIndex(p)
		loseHashes(p)
		check(os.RemoveAll(p.ancient("state")))
		damaged := fileHashes(p.dir)

		steps := []string{"ancient/chain/reknit-repair", "reknit-repair/1", "reknit-repair/1/LOCK", "ancient/chain/reknit-repair/1/old/*", "reknit-repair/1/undoing.json"}
		step, flags := steps[random.IntN(len(steps))], []string{"--yes"}
		if step == last(steps) {
			p.mends()
			flags = append(flags, "--undo")
		}
		run := p.repair(flags...)
		for len(p.files(step)) == 0 && !run.hasEnded() {
			time.Sleep(20 * time.Microsecond)
		}
		time.Sleep(time.Duration(random.IntN(500)) * time.Microsecond)
		run.kill()

		end := "killed before or after the exchange"
		if lock, err := os.Stat(p.ancient("../LOCK")); err == nil && lock.IsDir() {
			end = "killed with geth barred"
			contains(t, p.ailment(headHeight), "is a directory")
		}
		if seed%2 == 0 {
			equal(t, "complete", p.repair("--yes").exits(0).outcome().Complete, true)
			p.isWellAt(headHeight)
			return end + ", and finished"
		}
		if undo := p.repair("--undo", "--yes"); undo.exitCode() != 0 {
			contains(t, undo.stderr.String(), "no repair")
		}
		// A geth that was refused has still left its marks outside the database.
		for _, file := range differences(fileHashes(p.dir), damaged) {
			equal(t, file+" being in the database", strings.Contains(file, "chaindata"), false)
		}
		return end + ", and undone"
	})
}
